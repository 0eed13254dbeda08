#pragma once

// What reading and writing a header have in common.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "headrace/safetensors.hpp"

namespace headrace::detail::tensors {

using namespace safetensors;

/// A file is the length of its header, the header, and the tensors' bytes.
inline constexpr std::uint64_t kLengthBytes = 8;
inline constexpr std::string_view kMetadataKey = "__metadata__";

/// Null if the names all differ.
const TensorInfo* find_namesake(std::span<const TensorInfo> tensors);

/// For messages: short, and valid UTF-8 on one line whatever the text was.
std::string quote(std::string_view text);
/// For messages, such as "F32 [2, 3]".
std::string describe(Dtype dtype, const Shape& shape);

/// Throws "`source`: cannot load it: `why`".
[[noreturn]] void refuse_load(std::string_view source, std::string_view why,
                              Code code = Code::corrupt);

}  // namespace headrace::detail::tensors
