#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "base/pages.hpp"
#include "headrace/request.hpp"
#include "runtime/activity.hpp"
#include "runtime/survey.hpp"

namespace headrace::detail {

class BatchState;
class OpenSegment;
struct Domain;

/// What is kept of a request. This, and four bytes in its job, is all that a queued one costs.
struct Entry {
  std::byte* memory;
  std::uint64_t offset;
  std::uint64_t length;
  /// Slices add to these two from any thread, through `std::atomic_ref`.
  std::uint32_t crc32c;
  Buffering buffering;
  bool checksum;
  /// The index of the segment's transport in the router.
  std::uint16_t transport;
};

/// A place in a job: the `position`th of its requests, of which `skip` bytes lie behind.
struct Cursor {
  std::size_t position = 0;
  std::uint64_t skip = 0;
  /// The bytes that lie ahead.
  std::uint64_t left = 0;
};

/// The requests of one batch that share a segment, a direction and a kind of memory. They are cut
/// into parcels only as there is room to run them, so planning costs no memory.
struct Job {
  Job(BatchState& owner, std::shared_ptr<OpenSegment> target, Domain& memory, Op direction,
      Activity::Ticket entered)
      : batch(owner),
        segment(std::move(target)),
        domain(memory),
        op(direction),
        ticket(std::move(entered)) {}

  /// The index in the batch of the request at `position`.
  std::uint32_t request(std::size_t position) const {
    return order.empty() ? static_cast<std::uint32_t>(position) : order[position];
  }

  BatchState& batch;
  const std::shared_ptr<OpenSegment> segment;
  Domain& domain;
  const Op op;
  /// Given back when the last byte is settled.
  Activity::Ticket ticket;

  /// Empty if the job is the first `count` requests of the batch, in the order of submission.
  Table<std::uint32_t> order;
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  bool any_checksum = false;
  /// Of the requests that are not empty: their addresses, and their offsets.
  Survey in_memory;
  Survey in_segment;

  std::mutex cursor_mutex;
  Cursor cursor;
  std::atomic<std::uint64_t> unsettled_bytes = 0;
};

/// Shares the ownership of the job's batch.
using JobRef = std::shared_ptr<Job>;

}  // namespace headrace::detail
