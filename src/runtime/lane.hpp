#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/batch_state.hpp"
#include "runtime/dispatcher.hpp"
#include "runtime/spin_policy.hpp"

namespace headrace::detail {

/// A dispatcher, and the rules for which thread drives it. Any thread may call it.
///
/// A *bulk* lane is driven only by its own thread. An *express* lane is driven by callers: the one
/// that submits issues the I/O, and the one that waits reaps it, so a small request costs no
/// hand-off. Its own thread steps in when a callback needs it to, or when nobody has come by for a
/// moment.
class Lane final : public Waiter {
 public:
  enum class Kind : std::uint8_t { bulk, express };

  /// Throws `Error` if the channel cannot be opened.
  Lane(Transport& transport, Kind kind, Urgency& urgency);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane() { stop(); }

  /// Queues a parcel, and the rest of its job if `with_job`.
  void post(ParcelPtr parcel, bool with_job);

  /// Runs `command` between two turns. If the lane has stopped, the result is ready at once.
  std::future<void> call(std::function<void(Channel&)> command);

  void poke() override;

  /// Express lanes only. Issues the parcel on this thread and takes it, unless another thread is
  /// driving or the window is full.
  bool try_issue(ParcelPtr& parcel);

  /// Express lanes only. Drives while the batch has parcels here and has not reached `stage`, or
  /// else makes sure that somebody does.
  void drive_for(const BatchState& batch, BatchState::Stage stage, Clock::time_point until);

  /// Express lanes only. Has the lane's thread drive until it is empty.
  void attend();

  /// Ends the thread and closes the channel, once the lane is empty.
  void stop();

 private:
  struct Posted {
    ParcelPtr parcel;
    bool with_job;
  };

  struct Inbox {
    std::vector<Posted> parcels;
    std::vector<std::packaged_task<void(Channel&)>> commands;
    bool poked = false;
  };

  void run();
  bool try_take_over();
  void let_go();
  void turn(Channel::Timeout timeout);
  void announce_mail();

  std::optional<Dispatcher> dispatcher_;
  /// The inbox that the driver is working through.
  Inbox mail_;
  SpinPolicy spin_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Inbox inbox_;
  std::atomic<bool> has_mail_ = false;
  /// A thread is driving; the lane's thread should; and the last driver left work behind.
  bool driven_ = false;
  bool wanted_ = false;
  bool unfinished_ = false;
  /// How often a driver has let go, and whether the lane's thread will look at that by itself.
  std::uint64_t visits_ = 0;
  bool watching_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace headrace::detail
