#pragma once

#include <cstddef>
#include <vector>

#include "runtime/parcel.hpp"

namespace headrace::detail {

/// The most extents in a parcel that goes to a transport.
inline constexpr std::size_t kMaxTransportExtents = 64;

/// Puts a job's requests in the order of the segment, if that is likely to let neighbours merge.
void order_for_merging(Job& job);

struct Cut {
  /// Null if nothing was left.
  ParcelPtr parcel;
  /// Whether the job has more.
  bool more = false;
};

/// Cuts the next parcel from a job: merges neighbours, slices what is large, finds unaligned edges
/// and picks each extent's path. Any thread may call it.
Cut cut_parcel(const JobRef& job);

/// Plans pieces that follow each other in one extent anew, for that transport.
std::vector<ParcelPtr> plan_again(const JobRef& job, std::span<const Piece> pieces,
                                  const Step& step);

}  // namespace headrace::detail
