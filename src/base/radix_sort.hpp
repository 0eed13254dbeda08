#pragma once

#include <cstdint>

#include "base/pages.hpp"

namespace headrace::detail {

struct SortKey {
  std::uint64_t value;
  std::uint32_t index;
};

/// Sorts by value. The offsets and addresses of a batch differ in few bits, so for large ones this
/// is two or three linear passes, where `std::sort` would take longer than the transfer.
void sort_keys(Table<SortKey>& keys);

}  // namespace headrace::detail
