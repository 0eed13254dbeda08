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

/// Starts the clock of a job for metrics, unless it is running, and says how to count its time.
void start_timing(Job& job, Timing timing) {
  if (job.first_choice.meter() == nullptr) return;
  if (job.batch.submitted == Clock::time_point()) job.batch.submitted = Clock::now();
  job.timing.store(timing, std::memory_order_release);
}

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
      start_timing(*job, Timing::sent);
      DeviceLanes& lanes = *cut.parcel->step().leg->lanes();
      // Only the bulk lane keeps the device's queue short.
      Lane* lane = lanes.urgency().must_yield(job->batch.priority()) ? nullptr : lanes.express();
      Lane*& driven = job->batch.express_lane;
      if (lane != nullptr && (driven == nullptr || driven == lane) && lane->try_issue(cut.parcel)) {
        driven = lane;
        continue;
      }
    } else if (cut.parcel->instant && job->bytes <= kMaxInlineCopyBytes) {
      Meter* meter = job->first_choice.meter();
      if (meter != nullptr && (*meter)[job->op].wants_sample() && job->timing == Timing::none)
        start_timing(*job, Timing::sample);
      job->domain.workers.run_here(std::move(cut.parcel));
      continue;
    }
    start_timing(*job, Timing::queued);
    return hand_over(std::move(cut.parcel), more);
  }
}

}  // namespace

void start_queueing(BatchState& batch) {
  for (Job& job : batch.jobs) start_timing(job, Timing::queued);
}

void start_in_background(const std::shared_ptr<BatchState>& batch) {
  for (Job& job : batch->jobs) start_job({batch, &job});
}

void start(const std::shared_ptr<BatchState>& batch) {
  const Job* job = batch->only_job();
  if (job != nullptr && job->bytes <= kMaxExpressBytes && job->count <= kMaxTransportExtents) {
    start_small_job({batch, &batch->jobs.front()});
  } else {
    start_queueing(*batch);
    start_in_background(batch);
  }
}

void hand_over(ParcelPtr parcel, bool with_job) {
  const JobRef job = parcel->job_ref();  // The parcel may be gone before `post` returns.
  if (parcel->copies_only) {
    job->domain.workers.post(std::move(parcel), with_job);
  } else {
    DeviceLanes& lanes = *parcel->step().leg->lanes();
    lanes.urgency().note(job->batch.priority());
    lanes.bulk().post(std::move(parcel), with_job);
  }
}

}  // namespace headrace::detail
