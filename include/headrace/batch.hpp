#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "headrace/request.hpp"

namespace headrace {

namespace detail {
class BatchState;
}

/// Submitted requests. They run in any order, and finish whether or not anyone waits.
///
/// A batch has *ended* when every request has succeeded or failed and no device can touch its
/// memory again. All methods but assignment and `detach` may be called from many threads at once.
/// A batch may outlive its segments and its engine.
class [[nodiscard]] Batch {
 public:
  /// A batch of no requests, which has ended.
  Batch() = default;
  explicit Batch(std::shared_ptr<detail::BatchState> state);
  Batch(Batch&& other) noexcept = default;
  /// Waits for the batch that is replaced.
  Batch& operator=(Batch&& other) noexcept;
  /// Waits for the batch to end, so that nothing is lost and nothing lands later. Call `cancel`
  /// first to make that quick.
  ~Batch();

  /// Blocks until the batch has ended. Then throws the error of the first request that failed, if
  /// any did. A failure of I/O comes before `canceled` and `timed_out`.
  void wait() const;

  /// As `wait`, but throws `timed_out` if the batch has not ended in time. The batch goes on.
  void wait(std::chrono::nanoseconds timeout) const;

  /// As `wait`, but returns once the last copy to the accelerator is enqueued and `stream` is
  /// ordered behind it. Only work on `stream` may then use the data, until the batch has ended.
  void wait(Stream stream) const;

  /// Blocks for at most `timeout`, and says whether the batch has ended. Never throws for I/O.
  bool done_within(std::chrono::nanoseconds timeout) const;

  /// Blocks for at most `timeout`, and says whether `wait(Stream)` has no storage left to wait for.
  bool enqueued_within(std::chrono::nanoseconds timeout) const;

  /// Whether the batch has ended. Does not block.
  bool done() const;

  /// Fails what has not been sent with `canceled`. What a device has already goes on until the
  /// device lets go, so wait before reusing the memory. Does not block.
  void cancel() const;

  /// Calls `callback` once, after the batch has ended, on the engine's callback thread; or, if the
  /// engine is closed, on this one. Callbacks run one at a time. They may submit and wait, and must
  /// not throw.
  void on_done(std::function<void()> callback) const;

  /// A descriptor for `poll` or `epoll` that is readable from the moment the batch has ended. The
  /// batch owns it.
  int fd() const;

  /// The number of requests.
  std::size_t size() const;

  /// Waits for the batch to end, and gives the result of the request at `index`, or of all in the
  /// order of submission. Never throws for I/O.
  Result result(std::size_t index) const;
  std::vector<Result> results() const;

  /// Lets the batch go on without this handle, which becomes empty. Learn of the end through
  /// `on_done`, or tie the memory to the batch with `BatchOptions::keep_alive`.
  void detach();

 private:
  std::shared_ptr<detail::BatchState> state_;
};

}  // namespace headrace
