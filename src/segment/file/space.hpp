#pragma once

#include <cstdint>

#include "segment/opening.hpp"

namespace headrace::detail {

/// Shrinks a file, or grows it with preallocated zeros. A failure leaves the size as it was.
void resize_file(int fd, std::uint64_t size, const Action& action);

/// Replaces a file's contents with `size` preallocated zeros. The old contents are dropped only
/// once the new size is known to fit.
void refill_file(int fd, std::uint64_t size, const Action& action);

/// Frees the blocks of a range, which then reads as zeros. The size stays.
void punch_hole(int fd, std::uint64_t offset, std::uint64_t length, const Action& action);

}  // namespace headrace::detail
