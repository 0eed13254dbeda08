#include "cli/bench/submitter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "headrace/size.hpp"

namespace headrace::cli {

Submitter::Submitter(const Workload& workload, unsigned thread)
    : workload_(workload),
      blocks_(workload.blocks, random_seed()),
      offsets_(workload.depth),
      buffer_offsets_(workload.depth) {
  const std::uint64_t depth = workload.depth;
  for (std::uint64_t i = 0; i < depth; ++i) {
    buffer_offsets_[i] = (thread * depth + i) * workload.size;
  }
  for (std::uint64_t first = 0; first < depth; first += workload.batch) {
    const auto count = std::min<std::uint64_t>(workload.batch, depth - first);
    ring_.push_back({std::span(offsets_).subspan(first, count),
                     std::span(buffer_offsets_).subspan(first, count)});
  }
}

void Submitter::submit(Slot& slot, Clock::time_point now) {
  const std::uint64_t size = workload_.size;
  for (std::uint64_t& offset : slot.offsets) offset = blocks_.next() * size;
  slot.submitted = now;

  const Segment& segment = *workload_.segment;
  const Buffer& buffer = *workload_.buffer;
  const bool reading = workload_.op == Op::read;
  if (slot.offsets.size() == 1) {
    std::byte* memory = buffer.data() + slot.buffer_offsets[0];
    slot.batch = reading ? segment.read(memory, size, slot.offsets[0])
                         : segment.write(memory, size, slot.offsets[0]);
  } else {
    const Pieces pieces{slot.offsets, {&size, 1}, slot.buffer_offsets};
    slot.batch = reading ? segment.readv(buffer.data(), buffer.size(), pieces)
                         : segment.writev(buffer.data(), buffer.size(), pieces);
  }
}

Clock::time_point Submitter::finish(const Slot& slot) {
  slot.batch.wait();
  const Clock::time_point now = Clock::now();
  latencies_.add(std::chrono::nanoseconds(now - slot.submitted).count(), slot.offsets.size());
  return now;
}

void Submitter::run(Clock::time_point end, const std::atomic<bool>& stop) {
  latencies_ = {};
  for (Slot& slot : ring_) submit(slot, Clock::now());

  auto oldest = ring_.begin();
  const auto advance = [&] {
    if (++oldest == ring_.end()) oldest = ring_.begin();
  };
  for (;; advance()) {
    const Clock::time_point now = finish(*oldest);
    if (now >= end || stop.load(std::memory_order_relaxed)) break;
    submit(*oldest, now);
  }
  for (std::size_t left = ring_.size() - 1; left > 0; --left) {
    advance();
    finish(*oldest);
  }
}

std::vector<Result> Submitter::last_results() const {
  std::vector<Result> all;
  for (const Slot& slot : ring_) {
    const std::vector<Result> results = slot.batch.results();
    all.insert(all.end(), results.begin(), results.end());
  }
  return all;
}

std::uint64_t Submitter::verify(const Segment& reference, std::uint64_t requests) {
  std::uint64_t compared = 0;
  while (compared < requests) {
    for (Slot& slot : ring_) {
      // The last timed reads are still in the buffer. Timed writes may have landed on one another,
      // so those are done again, a batch at a time, with bytes that the segment has never held.
      if (workload_.op == Op::write || compared >= workload_.depth) {
        fill_random(*workload_.buffer, slot.buffer_offsets[0],
                    slot.offsets.size() * workload_.size);
        submit(slot, {});
        slot.batch.wait();
      }
      compare(slot, reference);
      compared += slot.offsets.size();
    }
  }
  return compared;
}

void Submitter::compare(const Slot& slot, const Segment& reference) const {
  const Buffer stored(std::min(workload_.size, kMiB));
  std::vector<std::byte> held(stored.size());
  for (std::size_t i = 0; i < slot.offsets.size(); ++i) {
    for (std::uint64_t at = 0; at < workload_.size; at += stored.size()) {
      const std::uint64_t length = std::min(stored.size(), workload_.size - at);
      reference.read(stored.data(), length, slot.offsets[i] + at).wait();
      workload_.buffer->load(slot.buffer_offsets[i] + at, {held.data(), length});
      if (std::memcmp(stored.data(), held.data(), length) != 0) {
        throw Error(
            Code::corrupt,
            fmt::format("{}: verification failed: the {} bytes at offset {} differ from "
                        "those in memory; check the device, and that nothing else writes it",
                        reference.name(), workload_.size, slot.offsets[i]));
      }
    }
  }
}

}  // namespace headrace::cli
