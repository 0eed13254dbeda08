#pragma once

#include "runtime/parcel.hpp"

namespace headrace::detail {

/// Looks at a parcel whose I/O has ended, so that no transport has its memory any more.
///
/// An extent that failed in a way that another transport may not goes to the next of its route, and
/// the one that failed rests. Any other that merged several requests is tried again piece by piece,
/// so that one bad sector or pointer fails only the request that it belongs to.
void retry_failures(Parcel& parcel);

}  // namespace headrace::detail
