#pragma once

#include "base/unique_fd.hpp"
#include "segment/opening.hpp"

namespace headrace::detail {

/// Reopens the block device behind `found` with `flags` and the kernel's exclusive claim, which
/// lasts until the result is closed. Throws `busy`, with who is in the way.
UniqueFd claim_device(int found, int flags, const Action& action);

}  // namespace headrace::detail
