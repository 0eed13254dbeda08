#include "runtime/lane.hpp"

#include "base/threads.hpp"

namespace headrace::detail {
namespace {

using namespace std::chrono_literals;

/// How long work is left in an express lane for a caller to reap.
constexpr Duration kWatchInterval = 4ms;

}  // namespace

Lane::Lane(Transport& transport, Kind kind, Urgency& urgency) {
  // The lane's thread opens the channel, because the kernel ties some of a ring to its maker.
  auto open = std::make_shared<std::packaged_task<void()>>([this, &transport, kind, &urgency] {
    dispatcher_.emplace(transport.open_channel({Dispatcher::kChannelDepth, kind == Kind::bulk}),
                        *this, Window(urgency, kind == Kind::bulk));
  });
  std::future<void> opened = open->get_future();
  thread_ = start_thread("headrace-io", [this, open] {
    (*open)();
    if (dispatcher_) run();
  });
  try {
    opened.get();
  } catch (...) {
    thread_.join();
    throw;
  }
}

void Lane::post(ParcelPtr parcel, bool with_job) {
  const std::lock_guard lock(mutex_);
  inbox_.parcels.push_back({std::move(parcel), with_job});
  announce_mail();
}

std::future<void> Lane::call(std::function<void(Channel&)> command) {
  std::packaged_task<void(Channel&)> task(std::move(command));
  std::future<void> done = task.get_future();
  const std::lock_guard lock(mutex_);
  if (!stopping_) {
    inbox_.commands.push_back(std::move(task));
    announce_mail();
  }
  return done;
}

void Lane::poke() {
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  inbox_.poked = true;
  announce_mail();
}

bool Lane::try_issue(ParcelPtr& parcel) {
  if (!try_take_over()) return false;
  const bool fits = dispatcher_->has_room(*parcel);
  if (fits) dispatcher_->add(std::move(parcel), false);
  turn(0ns);
  let_go();
  return fits;
}

void Lane::drive_for(const BatchState& batch, BatchState::Stage stage, Clock::time_point until) {
  std::optional<Duration> left = time_left(until);
  if (!try_take_over()) {
    if (left != 0ns) attend();
    return;
  }
  const auto waiting = [&] { return dispatcher_->holds(batch) && !batch.reached(stage); };
  if (left.value_or(SpinPolicy::kLimit) >= SpinPolicy::kLimit && dispatcher_->slices() == 1 &&
      spin_.should_spin()) {
    const Clock::time_point give_up = time_after(SpinPolicy::kLimit);
    while (waiting() && Clock::now() < give_up) turn(0ns);
    spin_.record(!waiting());
    left = time_left(until);
  }
  while (waiting()) {
    turn(left);
    if (left == 0ns) break;
    left = time_left(until);
  }
  let_go();
}

void Lane::attend() {
  const std::lock_guard lock(mutex_);
  wanted_ = true;
  if (!driven_) changed_.notify_one();
}

void Lane::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Lane::run() {
  std::unique_lock lock(mutex_);
  std::uint64_t visits_seen = 0;
  while (!stopping_ || driven_ || unfinished_ || has_mail_) {
    const bool visited = std::exchange(visits_seen, visits_) != visits_;
    if (!driven_ && (wanted_ || has_mail_ || (unfinished_ && !visited))) {
      driven_ = true;
      lock.unlock();
      do {
        turn(std::nullopt);
      } while (!dispatcher_->empty());
      lock.lock();
      driven_ = wanted_ = unfinished_ = false;
      continue;
    }
    // While callers keep coming it wakes by itself, so that they need not wake it.
    watching_ = visited;
    if (watching_) {
      changed_.wait_for(lock, kWatchInterval);
    } else {
      changed_.wait(lock);
    }
  }
  lock.unlock();
  dispatcher_.reset();
}

bool Lane::try_take_over() {
  const std::lock_guard lock(mutex_);
  return !stopping_ && !std::exchange(driven_, true);
}

void Lane::let_go() {
  const bool unfinished = !dispatcher_->empty();
  const std::lock_guard lock(mutex_);
  driven_ = false;
  unfinished_ = unfinished;
  wanted_ &= unfinished;
  ++visits_;
  if (wanted_ || has_mail_ || stopping_ || (unfinished && !watching_)) changed_.notify_one();
}

void Lane::turn(Channel::Timeout timeout) {
  if (has_mail_) {
    {
      const std::lock_guard lock(mutex_);
      std::swap(inbox_, mail_);
      has_mail_ = false;
    }
    for (auto& command : mail_.commands) command(dispatcher_->channel());
    for (Posted& posted : mail_.parcels)
      dispatcher_->add(std::move(posted.parcel), posted.with_job);
    if (std::exchange(mail_.poked, false)) dispatcher_->reconsider();
    mail_.commands.clear();
    mail_.parcels.clear();
    timeout = 0ns;  // That may have ended the batch that the driver waits for.
  }
  dispatcher_->turn(timeout);
}

void Lane::announce_mail() {
  if (has_mail_.exchange(true)) return;
  if (driven_) {
    dispatcher_->channel().wake();
  } else {
    changed_.notify_one();
  }
}

}  // namespace headrace::detail
