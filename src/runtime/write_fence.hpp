#pragma once

#include <mutex>
#include <vector>

#include "base/wait_list.hpp"

namespace headrace::detail {

class Parcel;

/// Keeps a read-modify-write of a sector apart from every other write to that sector.
///
/// One fence for each segment is enough, because the claim and its ranges let only one segment on
/// the whole host write to a sector.
class WriteFence {
 public:
  /// False if the parcel must wait; `waiter` is then poked when another one leaves.
  bool try_enter(const Parcel& parcel, Waiter& waiter);
  void leave(const Parcel& parcel);

 private:
  std::mutex mutex_;
  /// The parcels inside that patch a sector, and those that write only whole ones.
  std::vector<const Parcel*> patching_;
  std::vector<const Parcel*> whole_;
  WaitList waiters_;
};

}  // namespace headrace::detail
