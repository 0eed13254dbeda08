#include "runtime/overlap.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>

#include "base/align.hpp"
#include "base/radix_sort.hpp"
#include "runtime/open_segment.hpp"

namespace headrace::detail {
namespace {

/// The two places where a request has a range.
enum class Side : std::uint8_t { memory, storage };

struct Range {
  std::uint64_t begin;
  std::uint64_t end;
  std::uint32_t request;
  bool destination;
};

using Jobs = std::vector<const Job*>;

bool is_destination(const Job& job, Side side) {
  return (job.op == Op::read) == (side == Side::memory);
}

/// Storage ranges are counted from `base` before the start of the segment.
template <class Visit>
void visit_ranges(const Job& job, Side side, std::uint64_t base, const Visit& visit) {
  const Entry* entries = job.batch.entries.data();
  const bool destination = is_destination(job, side);
  for (std::size_t position = 0; position < job.count; ++position) {
    const std::uint32_t request = job.request(position);
    const Entry& entry = entries[request];
    const std::uint64_t begin =
        side == Side::memory ? address_of(entry.memory) : base + entry.offset;
    if (entry.length > 0) visit(Range{begin, begin + entry.length, request, destination});
  }
}

/// The quick answer for one job; false means "not sure". Pages of a pool lie on a coarse grid, so a
/// small bitmap shows in linear time that they are disjoint.
bool plainly_fine(const Job& job, Side side) {
  const Survey& survey = side == Side::memory ? job.in_memory : job.in_segment;
  if (survey.ascending || !is_destination(job, side)) return true;
  const int shift = std::countr_zero(survey.edge_bits);
  const std::uint64_t lowest = survey.lowest;
  const std::uint64_t words = ((survey.highest - lowest) >> shift) / 64 + 1;
  if (words > 4 * survey.count) return false;

  std::vector<std::uint64_t> taken(words);
  bool disjoint = true;
  visit_ranges(job, side, 0, [&](const Range& range) {
    std::uint64_t cell = (range.begin - lowest) >> shift;
    const std::uint64_t end = (range.end - lowest) >> shift;
    while (disjoint && cell < end) {
      const std::uint64_t cells = std::min(end - cell, 64 - cell % 64);
      const std::uint64_t mask = (~std::uint64_t{0} >> (64 - cells)) << (cell % 64);
      disjoint = (taken[cell / 64] & mask) == 0;
      taken[cell / 64] |= mask;
      cell += cells;
    }
  });
  return disjoint;
}

/// The exact answer, by sorting. On the storage side the jobs share a medium.
void sweep(const Jobs& jobs, Side side) {
  std::size_t count = 0;
  bool any_destination = false;
  for (const Job* job : jobs) {
    count += job->count;
    any_destination |= is_destination(*job, side);
  }
  if (!any_destination) return;

  Table<Range> ranges;
  Table<SortKey> keys;
  ranges.reserve(count);
  keys.reserve(count);
  for (const Job* job : jobs) {
    visit_ranges(*job, side, job->segment->facts().location.offset, [&](const Range& range) {
      keys.push_back({range.begin, static_cast<std::uint32_t>(ranges.size())});
      ranges.push_back(range);
    });
  }
  sort_keys(keys);

  Range furthest{};
  Range furthest_destination{};
  for (const SortKey& key : keys) {
    const Range& range = ranges[key.index];
    const Range& rival = range.destination ? furthest : furthest_destination;
    if (range.begin < rival.end) {
      throw Error(
          Code::invalid_argument,
          fmt::format("requests {} and {} overlap in {}, and one of them writes there; the "
                      "requests of a batch are unordered, so submit them one after the other",
                      std::min(range.request, rival.request),
                      std::max(range.request, rival.request),
                      side == Side::memory ? "memory" : jobs[0]->segment->facts().name));
    }
    if (range.end > furthest.end) furthest = range;
    if (range.destination) furthest_destination = range;
  }
}

}  // namespace

void refuse_overlaps(const BatchState& batch) {
  if (const Job* job = batch.only_job()) {
    for (const Side side : {Side::memory, Side::storage}) {
      if (!plainly_fine(*job, side)) sweep({job}, side);
    }
    return;
  }

  Jobs all;
  std::map<std::pair<std::uint64_t, std::uint64_t>, Jobs> by_medium;
  for (const Job& job : batch.jobs) {
    const Location& location = job.segment->facts().location;
    all.push_back(&job);
    by_medium[{location.device, location.inode}].push_back(&job);
  }
  sweep(all, Side::memory);
  for (const auto& [medium, jobs] : by_medium) sweep(jobs, Side::storage);
}

}  // namespace headrace::detail
