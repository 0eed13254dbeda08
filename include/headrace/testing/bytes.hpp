#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace headrace::testing {

using Bytes = std::vector<std::byte>;

/// For `EXPECT_TRUE`. A failure gives the first byte that differs, and how many do.
::testing::AssertionResult same_bytes(std::span<const std::byte> actual,
                                      std::span<const std::byte> expected);

/// The CRC32C, worked out from its polynomial so that it shares no code with the library's.
std::uint32_t reference_crc32c(std::span<const std::byte> data);

}  // namespace headrace::testing
