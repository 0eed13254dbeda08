#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "bindings.hpp"
#include "blocking.hpp"
#include "memory.hpp"

namespace headrace::python {

/// What a batch's requests refer to, and Python must therefore not free.
struct Cargo {
  std::vector<Memory> memories{};
  std::vector<SharedSegment> segments{};
  bool writes = false;
};

/// A batch with its cargo, which it lets go of once it is seen to have ended. It goes on when its
/// `headrace.Batch` is dropped. Everything here needs the GIL, and no engine thread ever takes
/// that.
class Flight : public std::enable_shared_from_this<Flight> {
 public:
  /// Calls `submit(options)` without the GIL, and gives a `headrace.Batch`.
  template <class Submit>
  static nb::object launch(Cargo cargo, BatchOptions options, const Submit& submit) {
    const std::vector<Stream> streams = follow_streams(cargo.memories, options);
    auto flight = std::make_shared<Flight>(std::move(cargo));
    {
      const WithoutGil released;
      flight->batch_ = submit(options);
    }
    return flight->take_off();
  }

  explicit Flight(Cargo cargo) : cargo_(std::move(cargo)) {}

  const Batch& batch() const { return batch_; }
  const Cargo& cargo() const { return cargo_; }

  /// Whether the batch has ended. Does not block.
  bool done();

  /// The same, after waiting. Ctrl-C interrupts it.
  bool done_within(std::chrono::nanoseconds timeout);

  /// Says that the caller has been told how the batch ended, or does not care.
  void mark_heard() { heard_ = true; }

  /// The handle is gone. Does not block, and warns of a failure that nobody has heard of.
  void drop() noexcept;

  /// Lets go of the cargo of every batch that has ended.
  static void sweep();

  /// Cancels the batches that only read from segments which `chosen` accepts.
  static void cancel_reads(const std::function<bool(const SharedSegment&)>& chosen);

  /// Makes the interpreter wait for all batches before it exits.
  static void drain_at_exit();

 private:
  using List = std::list<std::shared_ptr<Flight>>;
  static List& aloft();

  nb::object take_off();
  void land();
  void warn_if_unheard();

  Cargo cargo_;
  Batch batch_;
  /// Its place in `aloft`, until it has landed.
  std::optional<List::iterator> place_;
  bool heard_ = false;
  bool dropped_ = false;
};

/// `headrace.Batch`.
struct BatchHandle {
  explicit BatchHandle(std::shared_ptr<Flight> launched) : flight(std::move(launched)) {}
  BatchHandle(BatchHandle&&) noexcept = default;
  ~BatchHandle() {
    if (flight) flight->drop();
  }

  std::shared_ptr<Flight> flight;
};

}  // namespace headrace::python
