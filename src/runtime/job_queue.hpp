#pragma once

#include <array>
#include <deque>

#include "runtime/job.hpp"

namespace headrace::detail {

/// Decides whose parcel is cut next. Higher priorities go first, but leave a share to lower ones.
/// Within a priority the oldest job goes first, and steps back after a while, so that a very large
/// one does not hold up the rest. Not thread-safe.
class JobQueue {
 public:
  bool empty() const { return size_ == 0; }

  void push(JobRef job);

  /// The job to take one parcel from. It stays queued. The queue must not be empty.
  JobRef next();

  /// False if the job was not queued.
  bool remove(const Job& job);

 private:
  struct Level {
    std::deque<JobRef> jobs;
    /// Parcels taken from the first job, and from higher levels while this one waited.
    unsigned served = 0;
    unsigned passed_over = 0;
  };

  Level& level_of(const Job& job);

  std::array<Level, 3> levels_;
  std::size_t size_ = 0;
};

}  // namespace headrace::detail
