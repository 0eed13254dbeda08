#pragma once

#include "runtime/batch_state.hpp"

namespace headrace::detail {

/// Requests are unordered, so the outcome would be a race if one's destination overlapped another's
/// range, in memory or in storage. Throws `invalid_argument`, naming the two.
void refuse_overlaps(const BatchState& batch);

}  // namespace headrace::detail
