#include "headrace/crc32c.hpp"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>

namespace headrace {
namespace {

// Polynomials over GF(2) in the CRC's reflected order: bit 31 is the constant term.
constexpr std::uint32_t kCastagnoli = 0x82f63b78;
constexpr std::uint32_t kXToThe8 = 1U << 23;

constexpr std::uint32_t multiply(std::uint32_t a, std::uint32_t b) {
  std::uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= b * (a >> 31);
    b = (b >> 1) ^ (kCastagnoli * (b & 1));
  }
  return product;
}

/// Entry `i` moves a CRC past 2^i bytes.
constexpr auto kShifts = [] {
  std::array<std::uint32_t, 64> shifts{kXToThe8};
  for (std::size_t i = 1; i < shifts.size(); ++i)
    shifts[i] = multiply(shifts[i - 1], shifts[i - 1]);
  return shifts;
}();

}  // namespace

std::uint32_t crc32c(std::span<const std::byte> data, std::uint32_t before) {
  constexpr std::size_t kStep = std::size_t{1} << 30;  // ISA-L takes the length as an int.
  std::uint32_t state = ~before;
  while (!data.empty()) {
    const std::size_t length = std::min(data.size(), kStep);
    auto* bytes = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(data.data()));
    state = ::crc32_iscsi(bytes, static_cast<int>(length), state);
    data = data.subspan(length);
  }
  return ~state;
}

std::uint32_t crc32c_combine(std::uint32_t first, std::uint32_t second,
                             std::uint64_t second_length) {
  for (std::size_t bit = 0; second_length != 0; second_length >>= 1, ++bit) {
    if ((second_length & 1) != 0) first = multiply(first, kShifts[bit]);
  }
  return first ^ second;
}

}  // namespace headrace
