#include "runtime/dispatcher.hpp"

#include <algorithm>

#include "runtime/failover.hpp"
#include "runtime/lane.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/planner.hpp"
#include "runtime/scheduler.hpp"
#include "runtime/transfer.hpp"

namespace headrace::detail {

using namespace std::chrono_literals;

// A window of reads, and a window of writes that each read two edges first.
const unsigned Dispatcher::kChannelDepth = 3 * (Window::kSlices + kMaxTransportExtents);

/// A parcel within the window.
struct Dispatcher::Flight {
  /// What it does next. Stages that a parcel does not need take no time.
  enum class Stage : std::uint8_t { acquire, read_edges, copy_in, issue, copy_out, retire };

  struct OwnTransfer : Transfer {
    Flight* flight;
  };

  template <class... Arguments>
  void send(Arguments&&... arguments) {
    transfers.push_back({{*parcel, std::forward<Arguments>(arguments)...}, this});
    share->sub_batch->submit(transfers.back());
    ++pending;
  }

  /// The channel points into both vectors, so they must not grow while it has a slice.
  void make_room(std::size_t slices, std::size_t ranges) {
    transfers.clear();
    transfers.reserve(slices);
    memory.clear();
    memory.reserve(ranges);
  }

  ParcelPtr parcel;
  Share* share = nullptr;
  Stage stage = Stage::acquire;
  bool fenced = false;
  Window::Place place;
  std::size_t pending = 0;
  std::vector<OwnTransfer> transfers;
  std::vector<iovec> memory;
};

Dispatcher::Dispatcher(std::unique_ptr<Channel> channel, Waiter& waiter, const Window& window)
    : channel_(std::move(channel)), waiter_(waiter), sides_{{{window}, {window}}} {}

Dispatcher::~Dispatcher() = default;

bool Dispatcher::empty() const {
  return shares_.empty() && sides_[0].waiting.empty() && sides_[1].waiting.empty();
}

bool Dispatcher::has_room(const Parcel& parcel) const {
  return sides_[static_cast<std::size_t>(parcel.op())].window.has_room(parcel.batch().priority());
}

void Dispatcher::add(ParcelPtr parcel, bool with_job) {
  WorkQueue& waiting = side(parcel->op()).waiting;
  if (!with_job && waiting.empty() && has_room(*parcel)) return admit(std::move(parcel));
  const bool stopped = parcel->batch().stopped();
  waiting.push(std::move(parcel), with_job);
  if (stopped) waiting.drop_stopped();
}

void Dispatcher::reconsider() {
  for (auto& [batch, share] : shares_) {
    if (batch->stopped() && !std::exchange(share.canceled, true)) share.sub_batch->cancel();
  }
  for (Side& each : sides_) each.waiting.drop_stopped();
  for (Flight* flight : std::exchange(lacking_, {})) advance(*flight);
}

void Dispatcher::turn(Channel::Timeout timeout) {
  for (Side& each : sides_) fill(each);
  if (collect_copies() || shares_.empty()) timeout = 0ns;
  if (!copying_.empty()) {
    const Duration delay = poll_delay(copying_.front()->parcel->copy_started());
    timeout = std::min(timeout.value_or(delay), delay);
  }
  collect_slices(timeout);
}

void Dispatcher::fill(Side& chosen) {
  while (!chosen.waiting.empty()) {
    WorkQueue::Priorities allowed;
    for (const Priority each : {Priority::high, Priority::normal, Priority::low}) {
      allowed[static_cast<std::size_t>(each)] = chosen.window.has_room(each);
    }
    WorkQueue::Work work = chosen.waiting.next(allowed);
    if (work.parcel) {
      admit(std::move(work.parcel));
      continue;
    }
    if (!work.job) return chosen.window.held_back();
    Cut cut = cut_parcel(work.job);
    const bool ours = cut.parcel && !cut.parcel->copies_only &&
                      &cut.parcel->step().leg->lanes()->bulk() == &waiter_;
    if (!ours || !cut.more) chosen.waiting.remove(*work.job);
    if (ours) {
      admit(std::move(cut.parcel));
    } else if (cut.parcel) {
      hand_over(std::move(cut.parcel), cut.more);
    }
  }
}

void Dispatcher::admit(ParcelPtr parcel) {
  if (spare_.empty()) spare_.push_back(flights_.emplace_back(std::make_unique<Flight>()).get());
  Flight& flight = *spare_.back();
  spare_.pop_back();

  flight.share = &shares_[&parcel->batch()];
  if (flight.share->parcels++ == 0) flight.share->sub_batch = channel_->allocate();
  flight.stage = Flight::Stage::acquire;
  flight.place = side(parcel->op()).window.enter(*parcel);
  flight.parcel = std::move(parcel);
  advance(flight);
}

/// Takes a flight as far as it can go without waiting.
void Dispatcher::advance(Flight& flight) {
  using Stage = Flight::Stage;
  Parcel& parcel = *flight.parcel;
  const bool write = parcel.op() == Op::write;
  while (flight.pending == 0) {
    if (!parcel.copy_ended()) return copying_.push_back(&flight);
    if (flight.stage <= Stage::issue && parcel.batch().stopped()) {
      parcel.fail(parcel.batch().stop_reason());
      flight.stage = Stage::retire;
    }
    switch (flight.stage) {
      case Stage::acquire:
        if (!acquire(flight)) return lacking_.push_back(&flight);
        flight.stage = write ? Stage::read_edges : Stage::issue;
        break;
      case Stage::read_edges:
        if (parcel.patches) read_edges(flight);
        flight.stage = Stage::copy_in;
        break;
      case Stage::copy_in:
        parcel.start_copy();
        flight.stage = Stage::issue;
        break;
      case Stage::issue:
        parcel.sending();
        side(parcel.op()).window.sending(flight.place);
        issue(flight);
        flight.stage = Stage::copy_out;
        break;
      case Stage::copy_out:
        parcel.served();
        side(parcel.op()).window.served(flight.place);
        retry_failures(parcel);
        if (!write) parcel.start_copy();
        flight.stage = Stage::retire;
        break;
      case Stage::retire:
        return retire(flight);
    }
  }
}

/// The fence comes first, so that no chunk is held while waiting for it.
bool Dispatcher::acquire(Flight& flight) {
  Parcel& parcel = *flight.parcel;
  OpenSegment& segment = *parcel.job().segment;
  if (parcel.op() == Op::write && segment.facts().buffered_fd < 0 && !flight.fenced) {
    flight.fenced = segment.fence().try_enter(parcel, waiter_);
    if (!flight.fenced) return false;
  }
  return parcel.get_chunk(waiter_);
}

/// Reads the sectors that are written in part into the chunk, where the new bytes then cover them.
void Dispatcher::read_edges(Flight& flight) {
  Parcel& parcel = *flight.parcel;
  const std::uint32_t unit = parcel.step().leg->unit(Op::write);
  flight.make_room(2 * parcel.extents.size(), 2 * parcel.extents.size());
  for (Extent& extent : parcel.extents) {
    if (extent.error) continue;
    const auto read_sector = [&](std::uint32_t at) {
      flight.memory.push_back({parcel.chunk->data + extent.chunk_offset + at, unit});
      flight.send(extent, flight.memory.back(), extent.io_begin() + at);
      unsent_ = true;
    };
    const std::uint32_t last = extent.io_length() - unit;
    if (extent.head != 0) read_sector(0);
    if (extent.tail != 0 && (last > 0 || extent.head == 0)) read_sector(last);
  }
}

void Dispatcher::issue(Flight& flight) {
  Parcel& parcel = *flight.parcel;
  flight.make_room(parcel.extents.size(), parcel.pieces.size());
  for (Extent& extent : parcel.extents) {
    if (extent.error) continue;
    const std::size_t first = flight.memory.size();
    parcel.append_memory(extent, flight.memory);
    flight.send(extent, std::span(flight.memory).subspan(first));
    unsent_ = true;
  }
}

void Dispatcher::retire(Flight& flight) {
  const ParcelPtr parcel = std::move(flight.parcel);
  if (std::exchange(flight.fenced, false)) parcel->job().segment->fence().leave(*parcel);
  side(parcel->op()).window.leave(flight.place);
  if (--flight.share->parcels == 0) shares_.erase(&parcel->batch());
  spare_.push_back(&flight);
  parcel->finish();
}

void Dispatcher::collect_slices(Channel::Timeout timeout) {
  do {
    unsent_ = false;
    ended_.clear();
    channel_->poll(ended_, timeout);
    timeout = 0ns;
    for (Slice* slice : ended_) {
      auto& transfer = static_cast<Flight::OwnTransfer&>(*slice);
      Flight& flight = *transfer.flight;
      if (transfer.resume()) {
        flight.share->sub_batch->submit(transfer);
        unsent_ = true;
      } else if (--flight.pending == 0) {
        advance(flight);
      }
    }
  } while (unsent_);
}

/// True if a copy had ended.
bool Dispatcher::collect_copies() {
  if (copying_.empty()) return false;
  const std::vector<Flight*> copying = std::exchange(copying_, {});
  for (Flight* flight : copying) advance(*flight);
  return copying_ != copying;
}

}  // namespace headrace::detail
