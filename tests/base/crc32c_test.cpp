#include "headrace/crc32c.hpp"

#include <gtest/gtest.h>

#include <random>

#include "support/files.hpp"

namespace headrace::test {
namespace {

/// The definition, one bit at a time.
std::uint32_t reference_crc32c(std::span<const std::byte> data) {
  std::uint32_t state = ~0U;
  for (const std::byte byte : data) {
    state ^= std::to_integer<std::uint32_t>(byte);
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ ((state & 1) != 0 ? 0x82f63b78 : 0);
  }
  return ~state;
}

TEST(Crc32c, MatchesTheStandardVectors) {
  EXPECT_EQ(crc32c({}), 0);
  EXPECT_EQ(crc32c(std::as_bytes(std::span("123456789", 9))), 0xe3069283);
  // From RFC 3720, appendix B.4.
  EXPECT_EQ(crc32c(Bytes(32, std::byte{0x00})), 0x8a9136aa);
  EXPECT_EQ(crc32c(Bytes(32, std::byte{0xff})), 0x62a8ab43);
  Bytes ascending;
  for (int i = 0; i < 32; ++i) ascending.push_back(static_cast<std::byte>(i));
  EXPECT_EQ(crc32c(ascending), 0x46dd794e);
}

TEST(Crc32c, AnySplitContinuesAndCombinesToTheWhole) {
  const Bytes pool = random_bytes(1 << 17, 1);
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const std::size_t start = random() % 64;
    const auto whole = std::span(pool).subspan(start, random() % (1U << (seed % 17)));
    const auto head = whole.first(random() % (whole.size() + 1));
    const auto tail = whole.subspan(head.size());

    const std::uint32_t expected = reference_crc32c(whole);
    ASSERT_EQ(crc32c(whole), expected);
    ASSERT_EQ(crc32c(tail, crc32c(head)), expected);
    ASSERT_EQ(crc32c_combine(crc32c(head), crc32c(tail), tail.size()), expected);
  }
}

TEST(Crc32c, CombiningIsAssociativeForLengthsBeyond32Bits) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937 crcs(seed);
    std::mt19937_64 lengths(seed);
    const auto a = static_cast<std::uint32_t>(crcs());
    const auto b = static_cast<std::uint32_t>(crcs());
    const auto c = static_cast<std::uint32_t>(crcs());
    const std::uint64_t b_length = lengths() / 2;
    const std::uint64_t c_length = lengths() / 2;
    ASSERT_EQ(crc32c_combine(crc32c_combine(a, b, b_length), c, c_length),
              crc32c_combine(a, crc32c_combine(b, c, c_length), b_length + c_length))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace headrace::test
