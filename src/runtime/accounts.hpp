#pragma once

// What metrics and the trace are told of a batch.

#include "observe/trace.hpp"
#include "runtime/parcel.hpp"

namespace headrace::detail {

/// Counts the bytes of an extent that was moved.
inline void count_extent(Tally& tally, const Extent& extent) {
  tally.bytes[extent.staged ? 1 : 0][extent.path == Path::direct ? 0 : 1].fetch_add(
      extent.length, std::memory_order_relaxed);
}

/// Counts the requests of a job that has ended.
inline void count_job(Tally& tally, const Job& job) {
  const Timing timing = job.timing.load(std::memory_order_acquire);
  if (timing == Timing::none) {
    tally.untimed.fetch_add(job.count, std::memory_order_relaxed);
    return;
  }
  const Duration latency = Clock::now() - job.batch.submitted;
  if (timing == Timing::sample) return tally.add_sample(latency, job.count);
  tally.add(latency,
            timing == Timing::queued ? latency : job.queue_time.load(std::memory_order_relaxed),
            job.count);
}

/// Adds the requests of a parcel that has ended.
void trace_parcel(Trace& trace, const Parcel& parcel);

/// Adds those of a stopped job that were never cut into one.
void trace_unsent(Trace& trace, const Job& job, Cursor rest);

}  // namespace headrace::detail
