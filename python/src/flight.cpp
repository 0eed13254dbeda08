#include "flight.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

namespace headrace::python {
namespace {

/// Dropped flights that have ended. The engine's callback thread leaves them here, and they land on
/// the main thread or at the next submit, whichever comes first.
class Arrivals {
 public:
  static Arrivals& get() {
    // Never destroyed: engines may still be running while the process exits.
    static Arrivals* const instance = [] {
      const auto unlock = [] { get().mutex_.unlock(); };
      ::pthread_atfork([] { get().mutex_.lock(); }, unlock, unlock);
      return new Arrivals;
    }();
    return *instance;
  }

  /// Any thread may call it.
  void add(const std::weak_ptr<Flight>& flight) {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    flights_.push_back(flight);
    if (!any_.exchange(true)) Py_AddPendingCall([](void*) { return get().land(), 0; }, nullptr);
  }

  void land() {
    if (!any_) return;
    std::unique_lock lock(mutex_);
    const auto flights = std::exchange(flights_, {});
    any_ = false;
    lock.unlock();
    for (const auto& weak : flights) {
      if (const auto flight = weak.lock()) flight->done();
    }
  }

  /// The interpreter is about to go, and must not be called any more.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  bool closed() const { return closed_; }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Flight>> flights_;
  std::atomic<bool> any_ = false;
  bool closed_ = false;
};

/// A batch from before a fork throws. Only the parent can see to it.
template <class Action>
void unless_forked(const Action& action) {
  try {
    action();
  } catch (const Error&) {
  }
}

}  // namespace

Flight::List& Flight::aloft() {
  static auto* const flights = new List;  // Never destroyed, as that would need the GIL.
  return *flights;
}

nb::object Flight::take_off() {
  place_ = aloft().insert(aloft().end(), shared_from_this());
  Arrivals::get().land();
  return nb::cast(BatchHandle(shared_from_this()));
}

bool Flight::done() {
  if (place_ && batch_.done()) land();
  return !place_;
}

bool Flight::done_within(std::chrono::nanoseconds timeout) {
  if (done()) return true;
  wait_interruptibly([&](auto time) { return batch_.done_within(time); }, timeout);
  return done();
}

void Flight::land() {
  // The caller holds this flight. Releasing the cargo can run any Python code, so that comes last.
  aloft().erase(*std::exchange(place_, std::nullopt));
  const Cargo cargo = std::move(cargo_);
  if (dropped_) warn_if_unheard();
}

void Flight::warn_if_unheard() {
  if (std::exchange(heard_, true)) return;
  try {
    batch_.wait();
  } catch (const Error& error) {
    const nb::error_scope pending;
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                         "headrace: a batch that nobody waited for failed: %s",
                         error.what()) != 0) {
      PyErr_WriteUnraisable(nullptr);
    }
  }
}

void Flight::drop() noexcept {
  dropped_ = true;
  unless_forked([&] {
    if (place_ && Arrivals::get().closed()) {
      const WithoutGil released;
      batch_.done_within(kForever);
    }
    if (done()) return warn_if_unheard();
    batch_.on_done([flight = weak_from_this()] { Arrivals::get().add(flight); });
  });
}

void Flight::sweep() {
  for (const auto& flight : List(aloft())) unless_forked([&] { flight->done(); });
}

void Flight::cancel_reads(const std::function<bool(const SharedSegment&)>& chosen) {
  for (const auto& flight : aloft()) {
    const Cargo& cargo = flight->cargo_;
    if (cargo.writes || !std::all_of(cargo.segments.begin(), cargo.segments.end(), chosen))
      continue;
    flight->mark_heard();
    unless_forked([&] { flight->batch_.cancel(); });
  }
}

void Flight::drain_at_exit() {
  // Engines stay open, because exit handlers that were registered earlier may still use them.
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    Arrivals::get().close();
    const List flights = aloft();
    try {
      for (const auto& flight : flights) unless_forked([&] { flight->done_within(kForever); });
    } catch (const nb::python_error&) {
      for (const auto& flight : flights) unless_forked([&] { flight->batch_.cancel(); });
      throw;
    }
  }));
}

}  // namespace headrace::python
