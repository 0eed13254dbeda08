#pragma once

#include <sys/types.h>

#include "segment/block/signatures.hpp"
#include "segment/opening.hpp"

namespace headrace::detail {

/// False if the device can deallocate but has no command for zeroing.
bool discard_zeroes(dev_t device);

/// Deallocates whole sectors of the device behind `fd`, which is open for writing.
void discard_sectors(int fd, ByteRange range, const Action& action);

}  // namespace headrace::detail
