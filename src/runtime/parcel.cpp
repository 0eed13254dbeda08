#include "runtime/parcel.hpp"

#include <algorithm>
#include <atomic>

#include "headrace/crc32c.hpp"
#include "runtime/accounts.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/runtime.hpp"
#include "runtime/scheduler.hpp"

namespace headrace::detail {

bool Parcel::collides_with(const Extent& other) const {
  return std::any_of(extents.begin(), extents.end(), [&](const Extent& extent) {
    return (extent.padded() || other.padded()) && extent.io_begin() < other.io_end() &&
           other.io_begin() < extent.io_end();
  });
}

void Parcel::append_memory(const Extent& extent, std::vector<iovec>& memory) const {
  if (extent.staged)
    return memory.push_back({chunk->data + extent.chunk_offset, extent.io_length()});
  // A vendor's library refuses a range that spans two allocations.
  const bool may_join = job_->domain.is_host || job_->one_buffer;
  const std::byte* end = nullptr;
  for (const Piece& piece : pieces_of(extent)) {
    if (piece.memory == end && may_join) {
      memory.back().iov_len += piece.length;
    } else {
      memory.push_back({piece.memory, piece.length});
    }
    end = piece.memory + piece.length;
  }
}

void Parcel::fail(const ErrorRef& error) {
  for (Extent& extent : extents) {
    if (!extent.error) extent.error = error;
  }
}

void Parcel::fail(const Error& error) {
  const std::string message = job_->segment->facts().name + ": " + error.what();
  fail(std::make_shared<const Error>(error.code(), message, error.system_errno()));
}

bool Parcel::get_chunk(Waiter& waiter) {
  if (!staged) return true;
  try {
    // Copy workers have one queue, which must not wait behind any one device's share.
    const auto queue = copies_only ? std::nullopt : std::optional(job_->segment->facts().queue_id);
    chunk = job_->domain.pool.try_acquire(waiter, batch().priority(), queue);
    return chunk != nullptr;
  } catch (const Error& error) {
    fail(error);
    return true;
  }
}

void Parcel::start_copy() {
  if (!chunk) return;
  std::vector<CopyPiece> list;
  list.reserve(pieces.size());
  for (const Extent& extent : extents) {
    // After a failed read the chunk holds somebody else's bytes.
    if (!extent.staged || extent.error) continue;
    std::uint32_t at = extent.chunk_offset + extent.head;
    for (const Piece& piece : pieces_of(extent)) {
      if (!list.empty() && list.back().memory + list.back().length == piece.memory &&
          list.back().chunk_offset + list.back().length == at) {
        list.back().length += piece.length;
      } else {
        list.push_back({piece.memory, at, piece.length});
      }
      at += piece.length;
    }
  }
  if (list.empty()) return;
  try {
    chunk->copier->start(op(), list);
  } catch (const Error& error) {
    return fail(error);
  }
  copying_ = true;
  copy_started_ = Clock::now();
  // A failure must be on record before a waiter learns that the copies are enqueued.
  enqueued_ = op() == Op::read && std::none_of(extents.begin(), extents.end(),
                                               [](const Extent& e) { return e.error && !e.split; });
  if (enqueued_) batch().mark_enqueued(bytes);
}

bool Parcel::copy_ended() {
  try {
    copying_ = copying_ && !chunk->copier->finished();
  } catch (const Error& error) {
    fail(error);
    copying_ = false;
  }
  return !copying_;
}

void Parcel::note_sending() {
  times.sent = Clock::now();
  Timing queued = Timing::queued;
  if (job_->timing.compare_exchange_strong(queued, Timing::sent))
    job_->queue_time = times.sent - batch().submitted;
}

void Parcel::finish() {
  BatchState& state = batch();
  const bool rerouted = step_.leg != &job_->first_choice;
  if (rerouted && bytes > 0) job_->served_by = step_.leg;
  Meter* meter = step_.leg->meter();
  for (const Extent& extent : extents) {
    if (extent.split) continue;
    if (job_->any_checksum && !extent.error) add_checksums(extent);
    if (meter != nullptr && !extent.error) count_extent((*meter)[op()], extent);
    if (rerouted || extent.error || extent.buffering != Buffering::none) note_results(extent);
  }
  chunk.reset();
  if (traced()) trace_parcel(*state.runtime().trace(), *this);
  if (successor) hand_over(std::move(successor), false);
  if (bytes == 0) return;
  if (!enqueued_) state.mark_enqueued(bytes);
  state.settle(*job_, bytes);
}

inline void Parcel::note_results(const Extent& extent) const {
  for (const Piece& piece : pieces_of(extent)) {
    const std::uint32_t request = job_->request(piece.position);
    Entry& entry = batch().entries[request];
    if (step_.leg != &job_->first_choice) {
      std::atomic_ref(entry.transport).store(step_.leg->index(), std::memory_order_relaxed);
    }
    if (extent.error) {
      batch().lose(*job_, request, piece.length, extent.error);
    } else if (extent.buffering != Buffering::none) {
      std::atomic_ref(entry.buffering).store(extent.buffering, std::memory_order_relaxed);
    }
  }
}

/// A CRC is linear, so each piece's is moved to its place in the request and added, in any order.
void Parcel::add_checksums(const Extent& extent) const {
  std::uint32_t at = extent.chunk_offset + extent.head;
  for (const Piece& piece : pieces_of(extent)) {
    Entry& entry = batch().entries[job_->request(piece.position)];
    if (entry.checksum) {
      const std::byte* data = extent.staged ? chunk->data + at : piece.memory;
      const auto behind = static_cast<std::uint64_t>(piece.memory + piece.length - entry.memory);
      const std::uint32_t share =
          crc32c_combine(crc32c({data, piece.length}), 0, entry.length - behind);
      std::atomic_ref(entry.crc32c).fetch_xor(share, std::memory_order_relaxed);
    }
    at += piece.length;
  }
}

}  // namespace headrace::detail
