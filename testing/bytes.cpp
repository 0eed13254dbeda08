#include "headrace/testing/bytes.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>

namespace headrace::testing {

::testing::AssertionResult same_bytes(std::span<const std::byte> actual,
                                      std::span<const std::byte> expected) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " bytes, not " << expected.size();
  }
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) {
    return ::testing::AssertionSuccess();
  }
  const auto [got, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  const auto count = std::inner_product(got, actual.end(), wanted, std::size_t{0}, std::plus<>(),
                                        std::not_equal_to<>());
  return ::testing::AssertionFailure()
         << "byte " << got - actual.begin() << " is " << static_cast<int>(*got) << ", not "
         << static_cast<int>(*wanted) << "; " << count << " of " << actual.size() << " differ";
}

std::uint32_t reference_crc32c(std::span<const std::byte> data) {
  static constexpr auto kTable = [] {
    constexpr std::uint32_t kReflectedPolynomial = 0x82f63b78;
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
      std::uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * kReflectedPolynomial);
      table[byte] = crc;
    }
    return table;
  }();
  // Plain pointers keep this quick in builds without inlining.
  const std::uint32_t* const table = kTable.data();
  const std::byte* const end = data.data() + data.size();
  std::uint32_t crc = ~0U;
  for (const std::byte* at = data.data(); at != end; ++at) {
    crc = (crc >> 8) ^ table[(crc ^ static_cast<std::uint32_t>(*at)) & 0xff];
  }
  return ~crc;
}

}  // namespace headrace::testing
