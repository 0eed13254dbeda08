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

struct Range {
  std::uint64_t begin;
  std::uint64_t end;
  std::uint32_t request;
  bool destination;
};

/// The ranges that a batch has in memory.
struct InMemory {
  const BatchState& batch;

  template <class Visit>
  void operator()(const Visit& visit) const {
    std::uint32_t request = 0;
    for (const Entry& entry : batch.entries) {
      const std::uint64_t begin = address_of(entry.memory);
      if (entry.length > 0)
        visit(Range{begin, begin + entry.length, request, entry.op == Op::read});
      ++request;
    }
  }
};

/// The ranges that jobs have on one medium, counted from its start.
struct OnMedium {
  std::span<const Job* const> jobs;

  template <class Visit>
  void operator()(const Visit& visit) const {
    for (const Job* job : jobs) {
      const Entry* entries = job->batch.entries.data();
      const std::uint64_t base = job->segment->facts().location.offset;
      for (std::size_t position = 0; position < job->count; ++position) {
        const std::uint32_t request = job->request(position);
        const Span span = job->span_of(entries[request]);
        const std::uint64_t begin = base + span.offset;
        if (span.length > 0)
          visit(Range{begin, begin + span.length, request, job->op == Op::write});
      }
    }
  }
};

/// The quick answer; false means "not sure". Pages of a pool lie on a coarse grid, so a small
/// bitmap shows in linear time that they are disjoint. The survey counts from `base`.
template <class Ranges>
bool plainly_disjoint(const Ranges& ranges, const Survey& survey, std::uint64_t base) {
  if (survey.ascending) return true;
  const int shift = std::countr_zero(survey.edge_bits);
  const std::uint64_t words = ((survey.highest - survey.lowest) >> shift) / 64 + 1;
  if (words > 4 * survey.count) return false;

  const std::uint64_t lowest = base + survey.lowest;
  std::vector<std::uint64_t> taken(words);
  bool disjoint = true;
  ranges([&](const Range& range) {
    std::uint64_t cell = (range.begin - lowest) >> shift;
    const std::uint64_t end = (range.end - lowest) >> shift;
    if (end - cell == 1) {
      const std::uint64_t bit = std::uint64_t{1} << (cell % 64);
      disjoint &= (taken[cell / 64] & bit) == 0;
      taken[cell / 64] |= bit;
      return;
    }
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

/// The exact answer, by sorting.
template <class Ranges>
void sweep(const Ranges& source, std::size_t count, std::string_view where) {
  Table<Range> ranges;
  Table<SortKey> keys;
  ranges.reserve(count);
  keys.reserve(count);
  source([&](const Range& range) {
    keys.push_back({range.begin, static_cast<std::uint32_t>(ranges.size())});
    ranges.push_back(range);
  });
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
                      std::max(range.request, rival.request), where));
    }
    if (range.end > furthest.end) furthest = range;
    if (range.destination) furthest_destination = range;
  }
}

void check_medium(std::span<const Job* const> jobs) {
  std::size_t count = 0;
  bool any_write = false;
  for (const Job* job : jobs) {
    count += job->count;
    any_write |= job->op == Op::write;
  }
  if (!any_write) return;
  const OnMedium ranges{jobs};
  const StorageFacts& facts = jobs[0]->segment->facts();
  if (jobs.size() > 1 || !plainly_disjoint(ranges, jobs[0]->in_segment, facts.location.offset)) {
    sweep(ranges, count, facts.name);
  }
}

}  // namespace

void refuse_overlaps(const BatchState& batch) {
  const auto any = [&](Op op) {
    return std::ranges::any_of(batch.jobs, [op](const Job& job) { return job.op == op; });
  };
  if (any(Op::read) && !plainly_disjoint(InMemory{batch}, batch.in_memory, 0)) {
    sweep(InMemory{batch}, batch.in_memory.count, "memory");
  }
  if (!any(Op::write)) return;
  if (const Job* job = batch.only_job()) return check_medium({&job, 1});

  std::map<std::pair<std::uint64_t, std::uint64_t>, std::vector<const Job*>> by_medium;
  for (const Job& job : batch.jobs) {
    const Location& location = job.segment->facts().location;
    by_medium[{location.device, location.inode}].push_back(&job);
  }
  for (const auto& [medium, jobs] : by_medium) check_medium(jobs);
}

}  // namespace headrace::detail
