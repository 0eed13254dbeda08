#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace headrace::detail {

class Action;

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// Everything that libblkid recognises on the device behind `fd` and at the start of `range`, such
/// as "ext4 file system". Throws if the device cannot be read.
std::vector<std::string> find_signatures(int fd, std::uint64_t capacity, ByteRange range,
                                         const Action& action);

}  // namespace headrace::detail
