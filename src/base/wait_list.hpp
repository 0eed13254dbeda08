#pragma once

#include <algorithm>
#include <vector>

namespace headrace::detail {

/// An event loop that could not get a resource, and must not block for it.
class Waiter {
 public:
  /// Asks the loop to try again. Any thread may call it, with the resource's lock held.
  virtual void poke() = 0;

 protected:
  ~Waiter() = default;
};

/// The loops that wait for one resource, under that resource's lock.
class WaitList {
 public:
  void add(Waiter& waiter) {
    if (std::find(waiters_.begin(), waiters_.end(), &waiter) == waiters_.end()) {
      waiters_.push_back(&waiter);
    }
  }

  void poke_all() {
    for (Waiter* waiter : waiters_) waiter->poke();
    waiters_.clear();
  }

 private:
  std::vector<Waiter*> waiters_;
};

}  // namespace headrace::detail
