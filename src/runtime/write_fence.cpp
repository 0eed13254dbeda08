#include "runtime/write_fence.hpp"

#include <algorithm>

#include "runtime/parcel.hpp"

namespace headrace::detail {

bool WriteFence::try_enter(const Parcel& parcel, Waiter& waiter) {
  const auto collides = [&](const Parcel* inside) {
    return std::any_of(parcel.extents.begin(), parcel.extents.end(),
                       [&](const Extent& extent) { return inside->collides_with(extent); });
  };
  const std::lock_guard lock(mutex_);
  if (std::any_of(patching_.begin(), patching_.end(), collides) ||
      (parcel.patches && std::any_of(whole_.begin(), whole_.end(), collides))) {
    waiters_.add(waiter);
    return false;
  }
  (parcel.patches ? patching_ : whole_).push_back(&parcel);
  return true;
}

void WriteFence::leave(const Parcel& parcel) {
  const std::lock_guard lock(mutex_);
  std::erase(parcel.patches ? patching_ : whole_, &parcel);
  waiters_.poke_all();
}

}  // namespace headrace::detail
