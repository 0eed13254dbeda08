#include "runtime/batch_state.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "base/futex.hpp"
#include "runtime/accounts.hpp"
#include "runtime/lane.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/runtime.hpp"

namespace headrace::detail {
namespace {

/// The bit in the word of stages which says that a thread must be woken at `stage`.
constexpr std::uint32_t sleeping_until(BatchState::Stage stage) { return stage << 2; }

}  // namespace

BatchState::BatchState(std::shared_ptr<Runtime> runtime, const BatchOptions& options)
    : keep_alive(options.keep_alive), runtime_(std::move(runtime)), priority_(options.priority) {}

void BatchState::arm(std::optional<Duration> deadline) {
  std::uint64_t bytes = 0;
  std::size_t count = 0;
  for (Job& job : jobs) {
    job.cursor.left = job.bytes;
    job.unsettled_bytes.store(job.bytes, std::memory_order_relaxed);
    bytes += job.bytes;
    ++count;
  }
  unenqueued_bytes_.store(bytes, std::memory_order_relaxed);
  unsettled_jobs_.store(count, std::memory_order_relaxed);
  if (count == 0) {
    stage_ = enqueued | ended;
    return;
  }
  if (!deadline) return;

  auto expire = [self = shared_from_this()] {
    self->stop(Error(Code::timed_out, "the batch's deadline passed before the request was sent"));
  };
  if (*deadline <= Duration::zero()) return expire();
  const std::lock_guard lock(mutex_);
  deadline_ = runtime_->deadlines().post(std::move(expire), time_after(*deadline));
}

void BatchState::lose(const Job& job, std::uint32_t request, std::uint64_t bytes,
                      const ErrorRef& error) {
  const std::lock_guard lock(mutex_);
  lose_locked(job, request, bytes, error);
}

void BatchState::lose_locked(const Job& job, std::uint32_t request, std::uint64_t bytes,
                             const ErrorRef& error) {
  losses_.resize(entries.size());
  Loss& loss = losses_[request];
  if (Meter* meter = job.served_by.load()->meter(); meter != nullptr && !loss.error) {
    ++(*meter)[job.op].failed_requests;
  }
  loss.bytes += bytes;
  // What the device said matters more than that the rest was called off.
  if (!loss.error || loss.error == stop_reason_) loss.error = error;
  failed_.store(true, std::memory_order_release);
}

void BatchState::mark_enqueued(std::uint64_t bytes) {
  if (unenqueued_bytes_.fetch_sub(bytes) != bytes) return;
  if ((stage_.fetch_or(enqueued) & sleeping_until(enqueued)) != 0) futex_wake_all(stage_);
}

void BatchState::settle(Job& job, std::uint64_t bytes) {
  if (job.unsettled_bytes.fetch_sub(bytes) != bytes) return;
  if (Meter* meter = job.served_by.load(std::memory_order_relaxed)->meter())
    count_job((*meter)[job.op], job);
  if (unsettled_jobs_.fetch_sub(1) == 1) finish();
  // Last, so that closing a segment returns only after the batch has ended.
  job.ticket.reset();
}

void BatchState::stop(const Error& reason) {
  {
    const std::lock_guard lock(mutex_);
    if (stop_reason_ || reached(ended)) return;
    stop_reason_ = std::make_shared<Error>(reason);
    stopped_.store(true, std::memory_order_release);
  }
  for (Job& job : jobs) {
    abandon(job);
    for (const Step& step : job.route.steps) {
      if (DeviceLanes* lanes = step.leg->lanes()) lanes->poke();
    }
    job.domain.workers.sweep();
  }
}

void BatchState::abandon(Job& job) {
  Cursor rest;
  {
    const std::lock_guard lock(job.cursor_mutex);
    rest = std::exchange(job.cursor, Cursor{job.count});
  }
  if (rest.left == 0) return;
  if (number != 0) trace_unsent(*runtime_->trace(), job, rest);
  std::unique_lock lock(mutex_);
  for (; rest.position < job.count; ++rest.position, rest.skip = 0) {
    const std::uint32_t request = job.request(rest.position);
    const std::uint64_t unsent = job.span_of(entries[request], rest.skip).length;
    if (unsent > 0) lose_locked(job, request, unsent, stop_reason_);
  }
  lock.unlock();
  mark_enqueued(rest.left);
  settle(job, rest.left);
}

bool BatchState::await(Stage stage, Clock::time_point until) {
  if (reached(stage)) return true;
  runtime_->process().check();
  if (express_lane != nullptr) express_lane->drive_for(*this, stage, until);
  while (!reached(stage)) {
    const std::optional<Duration> left = time_left(until);
    if (left == Duration::zero()) return false;
    const std::uint32_t seen = stage_.fetch_or(sleeping_until(stage)) | sleeping_until(stage);
    if ((seen & stage) == 0) futex_wait(stage_, seen, left);
  }
  return true;
}

void BatchState::on_done(std::function<void()> callback) {
  runtime_->process().check();
  runtime_->callbacks().start();
  std::unique_lock lock(mutex_);
  if (reached(ended)) {
    lock.unlock();
    return post_callback(std::move(callback));
  }
  callbacks_.push_back(std::move(callback));
  lock.unlock();
  if (express_lane != nullptr) express_lane->attend();
}

int BatchState::fd() {
  runtime_->process().check();
  std::unique_lock lock(mutex_);
  if (event_) return event_->get();
  const EventFd& event = event_.emplace();
  const bool done = reached(ended);
  if (done) event.signal();
  lock.unlock();
  if (!done && express_lane != nullptr) express_lane->attend();
  return event.get();
}

ErrorRef BatchState::first_error() {
  if (!failed_.load(std::memory_order_acquire)) return nullptr;
  const std::lock_guard lock(mutex_);
  ErrorRef first;
  for (const Loss& loss : losses_) {
    if (loss.error && loss.error != stop_reason_) return loss.error;
    if (!first) first = loss.error;
  }
  return first;
}

Result BatchState::result(std::size_t index) const {
  const Entry& entry = entries[index];
  Result result;
  result.bytes = entry.length;
  result.transport = runtime_->rules().transports()[entry.transport]->name();
  result.buffering = entry.buffering;
  if (!losses_.empty()) {
    result.bytes -= losses_[index].bytes;
    result.error = losses_[index].error;
  }
  if (entry.checksum && result.ok()) result.crc32c = entry.crc32c;
  return result;
}

void BatchState::finish() {
  std::unique_lock lock(mutex_);
  const std::uint32_t before = stage_.fetch_or(ended);
  if (event_) event_->signal();
  std::vector<std::function<void()>> callbacks = std::move(callbacks_);
  const std::optional<TaskThread::Ticket> deadline = deadline_;
  lock.unlock();
  if ((before & sleeping_until(ended)) != 0) futex_wake_all(stage_);
  if (deadline) runtime_->deadlines().withdraw(*deadline);
  for (std::function<void()>& callback : callbacks) post_callback(std::move(callback));
}

void BatchState::post_callback(std::function<void()> callback) {
  runtime_->callbacks().post([callback = std::move(callback)] {
    try {
      callback();
    } catch (const std::exception& error) {
      // There is no caller to give it to, and a library may not end the process.
      fmt::print(stderr, "headrace: a batch's callback threw: {}\n", error.what());
    }
  });
}

}  // namespace headrace::detail
