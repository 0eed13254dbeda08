#include "base/radix_sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace headrace::detail {
namespace {

constexpr std::size_t kFewKeys = 256;
constexpr unsigned kDigitBits = 11;
constexpr std::uint64_t kDigitMask = (1U << kDigitBits) - 1;

}  // namespace

void sort_keys(Table<SortKey>& keys) {
  if (keys.size() <= kFewKeys) {
    std::sort(keys.begin(), keys.end(),
              [](const SortKey& a, const SortKey& b) { return a.value < b.value; });
    return;
  }
  std::uint64_t differing = 0;
  for (const SortKey& key : keys) differing |= key.value ^ keys.front().value;

  Table<SortKey> sorted(keys.size());
  while (differing != 0) {
    const int shift = std::countr_zero(differing);
    const auto digit = [shift](const SortKey& key) { return (key.value >> shift) & kDigitMask; };
    std::array<std::uint32_t, kDigitMask + 1> next{};
    for (const SortKey& key : keys) ++next[digit(key)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
    for (const SortKey& key : keys) sorted[next[digit(key)]++] = key;
    keys.swap(sorted);
    differing &= ~(kDigitMask << shift);
  }
}

}  // namespace headrace::detail
