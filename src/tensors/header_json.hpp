#pragma once

#include <string_view>
#include <vector>

#include "tensors/format.hpp"

namespace headrace::detail::tensors {

struct Header {
  std::vector<TensorInfo> tensors;
  Metadata metadata;
};

/// Reads a header's JSON, and checks each entry on its own. Offsets count from the start of the
/// data. Throws `corrupt`, naming `source`.
Header parse_header_json(std::string_view json, std::string_view source);

}  // namespace headrace::detail::tensors
