#include "runtime/dispatcher.hpp"

#include <algorithm>

#include "headrace/size.hpp"
#include "runtime/domain.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/planner.hpp"
#include "runtime/scheduler.hpp"
#include "runtime/transfer.hpp"

namespace headrace::detail {
namespace {

using namespace std::chrono_literals;

/// A parcel is admitted while its window is below both.
constexpr std::size_t kWindowSlices = 256;
constexpr std::uint64_t kWindowBytes = 64 * kMiB;

}  // namespace

// A window of reads, and a window of writes that each read two edges first.
const unsigned Dispatcher::kChannelDepth = 3 * (kWindowSlices + kMaxTransportExtents);

/// A parcel within the window.
struct Dispatcher::Flight {
  /// What it does next. Steps that a parcel does not need take no time.
  enum class Step : std::uint8_t { acquire, read_edges, copy_in, issue, copy_out, retire };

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
  Step step = Step::acquire;
  bool fenced = false;
  std::uint64_t window_bytes = 0;
  std::size_t pending = 0;
  std::vector<OwnTransfer> transfers;
  std::vector<iovec> memory;
};

Dispatcher::Dispatcher(std::unique_ptr<Channel> channel, Waiter& waiter)
    : channel_(std::move(channel)), waiter_(waiter) {}

Dispatcher::~Dispatcher() = default;

bool Dispatcher::empty() const {
  return shares_.empty() && std::all_of(windows_.begin(), windows_.end(), [](const Window& each) {
           return each.waiting.empty() && each.jobs.empty();
         });
}

bool Dispatcher::has_room(Op op) const {
  const Window& chosen = windows_[static_cast<std::size_t>(op)];
  return chosen.slices < kWindowSlices && chosen.bytes < kWindowBytes;
}

void Dispatcher::add(ParcelPtr parcel, bool with_job) {
  Window& chosen = window(parcel->op());
  if (with_job) chosen.jobs.push(parcel->job_ref());
  const bool next = chosen.waiting.empty() && has_room(parcel->op());
  if (next || parcel->batch().stopped())
    return admit(std::move(parcel));  // A stopped one just ends.
  insert_by_priority(chosen.waiting, std::move(parcel));
}

void Dispatcher::reconsider() {
  for (auto& [batch, share] : shares_) {
    if (batch->stopped() && !std::exchange(share.canceled, true)) share.sub_batch->cancel();
  }
  for (Window& each : windows_) drop_stopped(each.waiting);
  for (Flight* flight : std::exchange(lacking_, {})) advance(*flight);
}

void Dispatcher::turn(Channel::Timeout timeout) {
  fill(Op::read);
  fill(Op::write);
  if (collect_copies() || shares_.empty()) timeout = 0ns;
  if (!copying_.empty()) {
    const Duration delay = poll_delay(copying_.front()->parcel->copy_started());
    timeout = std::min(timeout.value_or(delay), delay);
  }
  collect_slices(timeout);
}

void Dispatcher::fill(Op op) {
  Window& chosen = window(op);
  while (has_room(op)) {
    if (!chosen.waiting.empty()) {
      ParcelPtr parcel = std::move(chosen.waiting.front());
      chosen.waiting.pop_front();
      admit(std::move(parcel));
      continue;
    }
    if (chosen.jobs.empty()) return;
    const JobRef job = chosen.jobs.next();
    Cut cut = cut_parcel(job);
    const bool ours = cut.parcel && !cut.parcel->copies_only;
    if (!ours || !cut.more) chosen.jobs.remove(*job);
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
  flight.step = Flight::Step::acquire;
  // A window holds at most a quarter of the chunks, so that a stalled device leaves some to others.
  const std::uint64_t chunk_share = 4 * kWindowBytes / parcel->job().domain.budget.chunk_count();
  flight.window_bytes = std::max(parcel->bytes, parcel->staged ? chunk_share : 0);
  window(parcel->op()).bytes += flight.window_bytes;
  window(parcel->op()).slices += parcel->extents.size();
  flight.parcel = std::move(parcel);
  advance(flight);
}

/// Takes a flight as far as it can go without waiting.
void Dispatcher::advance(Flight& flight) {
  using Step = Flight::Step;
  Parcel& parcel = *flight.parcel;
  const bool write = parcel.op() == Op::write;
  while (flight.pending == 0) {
    if (!parcel.copy_ended()) return copying_.push_back(&flight);
    if (flight.step <= Step::issue && parcel.batch().stopped()) {
      parcel.fail(parcel.batch().stop_reason());
      flight.step = Step::retire;
    }
    switch (flight.step) {
      case Step::acquire:
        if (!acquire(flight)) return lacking_.push_back(&flight);
        flight.step = write ? Step::read_edges : Step::issue;
        break;
      case Step::read_edges:
        if (parcel.patches) read_edges(flight);
        flight.step = Step::copy_in;
        break;
      case Step::copy_in:
        parcel.start_copy();
        flight.step = Step::issue;
        break;
      case Step::issue:
        issue(flight);
        flight.step = Step::copy_out;
        break;
      case Step::copy_out:
        retry_failures(parcel);
        if (!write) parcel.start_copy();
        flight.step = Step::retire;
        break;
      case Step::retire:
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
  const std::uint32_t unit = parcel.job().segment->facts().write_unit;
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
  window(parcel->op()).bytes -= flight.window_bytes;
  window(parcel->op()).slices -= parcel->extents.size();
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
