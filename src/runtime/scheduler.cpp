#include "runtime/scheduler.hpp"

#include "headrace/size.hpp"
#include "runtime/domain.hpp"
#include "runtime/lane.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/planner.hpp"

namespace headrace::detail {
namespace {

/// The most that the caller's thread issues, and the most that it copies: either takes some tens of
/// microseconds, about as long as waking a thread and being woken by it.
constexpr std::uint64_t kMaxExpressBytes = kMiB;
constexpr std::uint64_t kMaxInlineCopyBytes = 256 * kKiB;

void start_job(const JobRef& job) {
  Cut cut = cut_parcel(job);
  if (cut.parcel) hand_over(std::move(cut.parcel), cut.more);
}

void start_small_job(const JobRef& job) {
  for (bool more = true; more;) {
    Cut cut = cut_parcel(job);
    if (!cut.parcel) return;
    more = cut.more;
    if (!cut.parcel->copies_only) {
      Lane* lane = job->segment->route().lanes->express();
      if (lane != nullptr && lane->try_issue(cut.parcel)) {
        job->batch.express_lane = lane;
        continue;
      }
    } else if (cut.parcel->instant && job->bytes <= kMaxInlineCopyBytes) {
      job->domain.workers.run_here(std::move(cut.parcel));
      continue;
    }
    return hand_over(std::move(cut.parcel), more);
  }
}

}  // namespace

void start_in_background(const std::shared_ptr<BatchState>& batch) {
  for (Job& job : batch->jobs) start_job({batch, &job});
}

void start(const std::shared_ptr<BatchState>& batch) {
  const Job* job = batch->only_job();
  if (job != nullptr && job->bytes <= kMaxExpressBytes && job->count <= kMaxTransportExtents) {
    start_small_job({batch, &batch->jobs.front()});
  } else {
    start_in_background(batch);
  }
}

void hand_over(ParcelPtr parcel, bool with_job) {
  const JobRef job = parcel->job_ref();  // The parcel may be gone before `post` returns.
  if (parcel->copies_only) {
    job->domain.workers.post(std::move(parcel), with_job);
  } else {
    job->segment->route().lanes->bulk().post(std::move(parcel), with_job);
  }
}

void retry_failures(Parcel& parcel) {
  // The kernel would merge neighbours again, and fail them together, so they go one by one.
  ParcelPtr chain;
  for (ParcelPtr& part : split_failures(parcel)) {
    if (part->copies_only) {
      hand_over(std::move(part), false);
    } else {
      part->successor = std::move(chain);
      chain = std::move(part);
    }
  }
  if (chain) hand_over(std::move(chain), false);
}

}  // namespace headrace::detail
