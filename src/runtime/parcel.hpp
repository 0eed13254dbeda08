#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/batch_state.hpp"
#include "runtime/job.hpp"
#include "staging/chunk_pool.hpp"

namespace headrace::detail {

/// A part of one request.
struct Piece {
  std::byte* memory;
  std::uint32_t length;
  /// Of the request, in its job.
  std::uint32_t position;
};

enum class Path : std::uint8_t {
  /// Direct I/O, through the transport.
  direct,
  /// Through the page cache and the transport, because it may have to wait for the device.
  buffered,
  /// Only a copy to or from the page cache, which any thread can do.
  copy,
};

/// A contiguous range of a segment, made of one or more pieces.
struct Extent {
  /// The bytes that were asked for, from the start of the descriptor.
  std::uint64_t offset = 0;
  std::uint32_t length = 0;
  /// The bytes before and after them that direct I/O has to move too.
  std::uint32_t head = 0;
  std::uint32_t tail = 0;
  /// Where the head starts in the chunk, if `staged`.
  std::uint32_t chunk_offset = 0;
  std::uint16_t first_piece = 0;
  std::uint16_t piece_count = 0;
  Path path = Path::direct;
  Buffering buffering = Buffering::none;
  bool staged = false;
  /// Its pieces went to other parcels.
  bool split = false;
  /// Another transport might not have had its error.
  bool transport_at_fault = false;
  ErrorRef error;

  std::uint64_t io_begin() const { return offset - head; }
  std::uint64_t io_end() const { return offset + length + tail; }
  std::uint32_t io_length() const { return head + length + tail; }
  bool padded() const { return head != 0 || tail != 0; }
};

class Parcel;
using ParcelPtr = std::unique_ptr<Parcel>;

/// The unit of scheduling and staging: as much of a job as fits one chunk, and one accelerator
/// copy.
///
/// A read does its I/O and then copies out of the chunk. A write copies into the chunk and then
/// does its I/O. Whoever holds the parcel takes it through those steps, and then calls `finish`.
class Parcel {
 public:
  Parcel(JobRef job, const Step& step) : job_(std::move(job)), step_(step) {}

  Job& job() const { return *job_; }
  const JobRef& job_ref() const { return job_; }
  BatchState& batch() const { return job_->batch; }
  Op op() const { return job_->op; }
  /// The transport that it was planned for.
  const Step& step() const { return step_; }

  std::vector<Piece> pieces;
  std::vector<Extent> extents;
  /// The bytes that this parcel has to settle.
  std::uint64_t bytes = 0;
  /// Whether some extent needs a chunk; whether all take `Path::copy`; whether all of those are
  /// known not to block; and whether some extent is a read-modify-write.
  bool staged = false;
  bool copies_only = true;
  bool instant = true;
  bool patches = false;
  ChunkLease chunk;
  /// Starts when this one finishes. Only among parcels that go to a transport.
  ParcelPtr successor;

  /// Only for a trace: when its I/O began and ended.
  struct Times {
    Clock::time_point sent;
    Clock::time_point served;
  } times;

  std::span<const Piece> pieces_of(const Extent& extent) const {
    return std::span(pieces).subspan(extent.first_piece, extent.piece_count);
  }

  /// Whether a write of `other` and one of these extents share a sector that either one patches.
  bool collides_with(const Extent& other) const;

  /// Appends the memory that the extent's I/O uses: at most one entry for each piece.
  void append_memory(const Extent& extent, std::vector<iovec>& memory) const;

  /// Fails every extent that has not failed yet.
  void fail(const ErrorRef& error);
  void fail(const Error& error);

  /// Takes a chunk, if one is needed. False if none is free; `waiter` is then poked when one is. A
  /// pool that cannot start fails the parcel.
  bool get_chunk(Waiter& waiter);

  /// Its I/O is about to begin, and has ended.
  void sending() {
    if (job_->timing.load(std::memory_order_relaxed) == Timing::queued || traced()) note_sending();
  }
  void served() {
    if (traced()) times.served = Clock::now();
  }

  /// Starts the copy between the chunk and the caller's memory, if one is needed.
  void start_copy();

  /// Whether that copy has ended. Does not block.
  bool copy_ended();
  Clock::time_point copy_started() const { return copy_started_; }

  /// Takes the checksums, returns the chunk and settles the bytes.
  void finish();

 private:
  bool traced() const { return batch().number != 0; }
  void note_sending();
  void add_checksums(const Extent& extent) const;
  void note_results(const Extent& extent) const;

  JobRef job_;
  const Step& step_;
  bool copying_ = false;
  bool enqueued_ = false;
  Clock::time_point copy_started_;
};

}  // namespace headrace::detail
