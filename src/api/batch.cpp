#include "headrace/batch.hpp"

#include <fmt/core.h>

#include <array>

#include "runtime/batch_state.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace headrace {
namespace {

using detail::BatchState;

void throw_first_error(BatchState& state) {
  if (const auto error = state.first_error()) throw Error(*error);
}

int always_readable() {
  static const auto* const event = new detail::EventFd;  // Never closed, so valid during exit too.
  event->signal();
  return event->get();
}

}  // namespace

std::string_view to_string(Buffering buffering) {
  static constexpr std::array kNames = {"none",         "cached",       "requested",
                                        "partial_page", "no_direct_io", "residency_unknown"};
  return kNames.at(static_cast<std::size_t>(buffering));
}

Batch::Batch(std::shared_ptr<BatchState> state) : state_(std::move(state)) {}

Batch& Batch::operator=(Batch&& other) noexcept {
  const Batch replaced(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Batch::~Batch() {
  if (!state_) return;
  if (state_->runtime().process().forked()) {
    detail::abandon_after_fork(std::move(state_));
    return;
  }
  state_->await(BatchState::ended, detail::kNever);
  state_->keep_alive.reset();  // Here, so that it never runs on a thread that does I/O.
}

void Batch::wait() const {
  if (!state_) return;
  state_->await(BatchState::ended, detail::kNever);
  throw_first_error(*state_);
}

void Batch::wait(std::chrono::nanoseconds timeout) const {
  if (done_within(timeout)) return wait();
  throw Error(Code::timed_out, fmt::format("the batch did not end within {:g} s; it goes on",
                                           std::chrono::duration<double>(timeout).count()));
}

void Batch::wait(Stream stream) const {
  if (!state_) return;
  state_->await(BatchState::enqueued, detail::kNever);
  const std::vector<detail::Domain*> accelerators = detail::accelerators_of(*state_);
  if (accelerators.empty() || state_->reached(BatchState::ended) || state_->first_error()) {
    return wait();
  }
  for (const detail::Domain* domain : accelerators) domain->device->order_after_copies(stream);
}

bool Batch::done_within(std::chrono::nanoseconds timeout) const {
  return !state_ || state_->await(BatchState::ended, detail::time_after(timeout));
}

bool Batch::enqueued_within(std::chrono::nanoseconds timeout) const {
  return !state_ || state_->await(BatchState::enqueued, detail::time_after(timeout));
}

bool Batch::done() const { return done_within({}); }

void Batch::cancel() const {
  if (!state_) return;
  state_->runtime().process().check();
  state_->stop(Error(Code::canceled, "the batch was canceled before the request was sent"));
}

void Batch::on_done(std::function<void()> callback) const {
  if (!state_) return callback();
  state_->on_done(std::move(callback));
}

int Batch::fd() const { return state_ ? state_->fd() : always_readable(); }

std::size_t Batch::size() const { return state_ ? state_->entries.size() : 0; }

Result Batch::result(std::size_t index) const {
  if (index >= size()) {
    throw Error(Code::out_of_range,
                fmt::format("there is no request {} in a batch of {}", index, size()));
  }
  state_->await(BatchState::ended, detail::kNever);
  return state_->result(index);
}

std::vector<Result> Batch::results() const {
  std::vector<Result> all;
  all.reserve(size());
  for (std::size_t index = 0; index < size(); ++index) all.push_back(result(index));
  return all;
}

void Batch::detach() {
  if (state_ && state_->keep_alive) state_->on_done([kept = std::move(state_->keep_alive)] {});
  state_.reset();
}

}  // namespace headrace
