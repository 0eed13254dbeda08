#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensors/format.hpp"

namespace headrace::detail::tensors {

/// The data begins on a multiple of this, so that it can be written and read directly.
inline constexpr std::uint64_t kDataAlignment = 4 * kKiB;

using Run = std::span<const std::byte>;

/// The bytes of a checkpoint that is to be saved.
struct Layout {
  /// The length, the JSON and its padding.
  std::string header;
  /// What follows the header, end to end. None is empty.
  std::vector<Run> data;
  std::uint64_t data_bytes = 0;

  std::uint64_t size() const { return header.size() + data_bytes; }
};

/// Throws `invalid_argument`, naming `destination`, for what the format cannot hold.
Layout lay_out(std::span<const Tensor> tensors, const Metadata& metadata,
               std::string_view destination);

}  // namespace headrace::detail::tensors
