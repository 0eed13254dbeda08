#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "base/pages.hpp"
#include "headrace/request.hpp"
#include "runtime/activity.hpp"
#include "runtime/router.hpp"
#include "runtime/survey.hpp"
#include "segment/layout.hpp"

namespace headrace::detail {

class BatchState;
class OpenSegment;
struct Domain;

/// What is kept of a request. This, and four bytes in its job, is all that a queued one costs.
struct Entry {
  std::byte* memory;
  std::uint64_t offset;
  std::uint64_t length;
  /// Slices change these two from any thread, through `std::atomic_ref`.
  std::uint32_t crc32c;
  Buffering buffering;
  bool checksum;
  Op op;
  /// The index of the transport that serves it, which a failover changes in the same way.
  std::uint8_t transport;
};

/// A range of a job's segment.
struct Span {
  std::uint64_t offset;
  std::uint64_t length;
};

/// Bytes of one request that are neighbours in memory and in a job's segment.
struct Stretch : Span {
  std::byte* memory;
};

/// A place in a job: the `position`th of its requests, of which `skip` bytes lie behind.
struct Cursor {
  std::size_t position = 0;
  std::uint64_t skip = 0;
  /// The bytes that lie ahead.
  std::uint64_t left = 0;

  void advance(std::uint64_t bytes) {
    skip += bytes;
    left -= bytes;
  }
};

/// What metrics know of a job's time.
enum class Timing : std::uint8_t {
  none,
  /// It stands for untimed ones too.
  sample,
  /// Nothing of it has been sent yet, and then something has.
  queued,
  sent,
};

/// The requests of one batch that share a segment, a direction, a kind of memory and a route. They
/// are cut into parcels only as there is room to run them, so planning costs no memory.
///
/// A volume has a job for each member, which moves only that member's share of its requests.
struct Job {
  Job(BatchState& owner, std::shared_ptr<OpenSegment> target, const Share* of_volume,
      const Route& way, Domain& memory, Op direction, Activity::Ticket entered)
      : batch(owner),
        segment(std::move(target)),
        share(of_volume),
        route(way),
        first_choice(*way.pick().leg),
        domain(memory),
        op(direction),
        ticket(std::move(entered)) {}

  /// The index in the batch of the request at `position`.
  std::uint32_t request(std::size_t position) const {
    return order.empty() ? static_cast<std::uint32_t>(position) : order[position];
  }

  /// What the job has to move of a request, leaving out the request's first `skip` bytes.
  Span span_of(const Entry& entry, std::uint64_t skip = 0) const {
    if (share == nullptr) return {entry.offset + skip, entry.length - skip};
    const std::uint64_t begin = share->before(entry.offset + skip);
    return {begin, share->before(entry.offset + entry.length) - begin};
  }

  /// Moves a cursor, which has bytes left, on to the job's next byte, and gives what begins there.
  Stretch seek(Cursor& at, const Entry* entries) const {
    for (;; ++at.position, at.skip = 0) {
      const Entry& entry = entries[request(at.position)];
      Span span = span_of(entry, at.skip);
      if (span.length == 0) continue;
      if (share != nullptr) {
        at.skip = share->place(span.offset) - entry.offset;
        span.length = std::min(span.length, share->left_in_run(span.offset));
      }
      return {span, entry.memory + at.skip};
    }
  }

  BatchState& batch;
  /// A file or a device, never a volume.
  const std::shared_ptr<OpenSegment> segment;
  /// Null unless the segment serves as a member of a volume.
  const Share* const share;
  const Route& route;
  /// The transport that its requests' entries name at first.
  Leg& first_choice;
  Domain& domain;
  const Op op;
  /// Given back when the last byte is settled.
  Activity::Ticket ticket;

  /// Empty if the job is the first `count` requests of the batch, in the order of submission.
  Table<std::uint32_t> order;
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  bool any_checksum = false;
  /// All of its memory is one buffer, so pieces that are neighbours there may be joined.
  bool one_buffer = false;
  /// Of the spans that are not empty.
  Survey in_segment;

  std::mutex cursor_mutex;
  Cursor cursor;
  std::atomic<std::uint64_t> unsettled_bytes = 0;

  /// For metrics. Its requests count for the last transport that was not its first choice.
  std::atomic<Leg*> served_by = &first_choice;
  std::atomic<Timing> timing = Timing::none;
  std::atomic<Duration> queue_time{};
};

/// Shares the ownership of the job's batch.
using JobRef = std::shared_ptr<Job>;

}  // namespace headrace::detail
