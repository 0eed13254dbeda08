#pragma once

#include <cstdint>
#include <string_view>

#include "headrace/segment.hpp"

namespace headrace::cli {

/// One pass over the first `length` bytes of a segment.
struct Pass {
  const Segment* from = nullptr;
  /// Null to read only.
  const Segment* to = nullptr;
  std::uint64_t length = 0;
  /// Where the buffers are, as for `Buffer`.
  std::string_view memory = "host";
  bool checksum = false;
};

/// Moves the bytes through a ring of buffers, with reads running ahead of writes, and shows
/// progress. Returns the CRC32C of what was read, or zero if it was not asked for.
std::uint32_t run_pass(const Pass& pass);

}  // namespace headrace::cli
