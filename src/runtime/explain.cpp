#include "runtime/explain.hpp"

#include <algorithm>

#include "runtime/domain.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/planner.hpp"

namespace headrace::detail {

Explanation explain_job(const JobRef& job) {
  Router& router = job->segment->router();
  router.examine_all(job->domain);
  job->cursor.left = job->bytes;
  const ParcelPtr parcel = cut_parcel(job).parcel;
  const Extent& largest = *std::ranges::max_element(parcel->extents, {}, &Extent::length);
  return {.segment = job->segment->facts().name,
          .memory = std::string(job->domain.name()),
          .rule = job->route.rule,
          .transport = std::string(parcel->step().leg->transport().name()),
          .staged = largest.staged,
          .buffering = largest.buffering,
          .route = router.verdicts(job->route)};
}

}  // namespace headrace::detail
