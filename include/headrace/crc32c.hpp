#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace headrace {

/// The CRC32C (Castagnoli) of host memory. Pass an earlier result as `before` to continue it.
std::uint32_t crc32c(std::span<const std::byte> data, std::uint32_t before = 0);

/// The CRC32C of two blocks in a row, from the CRC32C of each and the length of the second.
std::uint32_t crc32c_combine(std::uint32_t first, std::uint32_t second,
                             std::uint64_t second_length);

}  // namespace headrace
