#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/wait_list.hpp"
#include "headrace/transport.hpp"
#include "runtime/parcel.hpp"
#include "runtime/window.hpp"
#include "runtime/work_queue.hpp"

namespace headrace::detail {

/// Takes parcels through one channel, within a window for each direction. A read holds its place
/// for the whole latency of the medium, so writes must not take the places that reads need.
///
/// It blocks nowhere but in the channel's `poll`. Its lane calls it from one thread at a time.
class Dispatcher {
 public:
  /// What the channel must be able to hold.
  static const unsigned kChannelDepth;

  /// `waiter` is poked when something that a parcel lacked may have come free. Each direction
  /// starts with a copy of `window`.
  Dispatcher(std::unique_ptr<Channel> channel, Waiter& waiter, const Window& window);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  Channel& channel() const { return *channel_; }

  bool empty() const;
  bool holds(const BatchState& batch) const { return shares_.contains(&batch); }
  bool has_room(const Parcel& parcel) const;
  std::size_t slices() const { return sides_[0].window.slices() + sides_[1].window.slices(); }

  /// Queues a parcel, and the rest of its job if `with_job`.
  void add(ParcelPtr parcel, bool with_job);

  /// Tries again the parcels that lacked something, and drops those whose batch was stopped.
  void reconsider();

  /// Sends what fits, waits up to `timeout` for something to end, and moves that on.
  void turn(Channel::Timeout timeout);

 private:
  struct Flight;

  /// One batch's part in this channel.
  struct Share {
    std::unique_ptr<SubBatch> sub_batch;
    std::size_t parcels = 0;
    bool canceled = false;
  };

  /// One direction.
  struct Side {
    Window window;
    WorkQueue waiting{};
  };

  Side& side(Op op) { return sides_[static_cast<std::size_t>(op)]; }
  void fill(Side& chosen);
  void admit(ParcelPtr parcel);
  void advance(Flight& flight);
  bool acquire(Flight& flight);
  void read_edges(Flight& flight);
  void issue(Flight& flight);
  void retire(Flight& flight);
  void collect_slices(Channel::Timeout timeout);
  bool collect_copies();

  std::unique_ptr<Channel> channel_;
  Waiter& waiter_;
  std::array<Side, 2> sides_;
  std::unordered_map<const BatchState*, Share> shares_;
  /// Flights are reused, with the memory of their vectors.
  std::vector<std::unique_ptr<Flight>> flights_;
  std::vector<Flight*> spare_;
  /// Waiting for the fence or a chunk, and for an accelerator's copy.
  std::vector<Flight*> lacking_;
  std::vector<Flight*> copying_;
  std::vector<Slice*> ended_;
  /// Slices were submitted since the channel was last polled.
  bool unsent_ = false;
};

}  // namespace headrace::detail
