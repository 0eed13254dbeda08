#pragma once

#include <array>
#include <bitset>
#include <deque>

#include "runtime/parcel.hpp"

namespace headrace::detail {

/// Decides what runs next. Higher priorities go first, and within one, parcels that are cut already
/// go before jobs. But each of those leaves a share to all below it, so nothing starves. Among jobs
/// the oldest goes first, and steps back after a while, so that a very large one does not hold up
/// the rest. Not thread-safe.
class WorkQueue {
 public:
  /// Indexed by priority.
  using Priorities = std::bitset<3>;

  /// One of the two, or neither. A job stays queued: cut one parcel from it.
  struct Work {
    ParcelPtr parcel{};
    JobRef job{};
  };

  bool empty() const { return size_ == 0; }

  /// Queues a parcel, and the rest of its job if `with_job`.
  void push(ParcelPtr parcel, bool with_job);
  /// Undoes taking it.
  void put_back(ParcelPtr parcel);

  /// While a higher priority waits and is not allowed, a lower one gets only its share.
  Work next(Priorities allowed);

  /// False if the job was not queued.
  bool remove(const Job& job);

  /// Fails and finishes the parcels whose batch was stopped.
  void drop_stopped();

 private:
  struct Level {
    std::deque<ParcelPtr> parcels;
    std::deque<JobRef> jobs;
    /// Parcels cut from the first job in its turn.
    unsigned served = 0;
  };

  Level& level_of(const Job& job) {
    return levels_[static_cast<std::size_t>(job.batch.priority())];
  }

  std::array<Level, 3> levels_;
  /// For each level's parcels and then its jobs: how often others were taken while they waited.
  std::array<unsigned, 6> passed_over_{};
  std::size_t size_ = 0;
};

}  // namespace headrace::detail
