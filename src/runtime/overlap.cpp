#include "runtime/overlap.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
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

using Collision = std::optional<std::pair<std::uint32_t, std::uint32_t>>;

/// What one pass over the ranges tells.
struct Survey {
  std::size_t count = 0;
  std::size_t destinations = 0;
  bool ascending = true;
  std::uint64_t lowest = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t highest = 0;
  std::uint64_t first = 0;
  /// Its lowest set bit is the coarsest grid that all edges lie on.
  std::uint64_t edge_bits = 0;

  void add(const Range& range) {
    if (count++ == 0) first = range.begin;
    destinations += range.destination ? 1 : 0;
    ascending &= range.begin >= highest;
    lowest = std::min(lowest, range.begin);
    highest = std::max(highest, range.end);
    edge_bits |= (range.begin - first) | (range.end - first);
  }
};

/// Pages of a pool lie on a coarse grid, so a small bitmap shows in linear time that they are
/// disjoint. False if they are not, or if the bitmap would be large.
template <class ForEach>
bool disjoint_on_grid(const Survey& survey, const ForEach& for_each) {
  const int shift = std::countr_zero(survey.edge_bits);
  const std::uint64_t words = ((survey.highest - survey.lowest) >> shift) / 64 + 1;
  if (words > 4 * survey.count) return false;
  std::vector<std::uint64_t> taken(words);
  bool disjoint = true;
  for_each([&](const Range& range) {
    std::uint64_t cell = (range.begin - survey.lowest) >> shift;
    const std::uint64_t end = (range.end - survey.lowest) >> shift;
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

template <class ForEach>
Collision find_collision(const ForEach& for_each) {
  Survey survey;
  for_each([&](const Range& range) { survey.add(range); });
  if (survey.destinations == 0 || survey.ascending || disjoint_on_grid(survey, for_each)) return {};

  Table<Range> ranges;
  Table<SortKey> keys;
  ranges.reserve(survey.count);
  keys.reserve(survey.count);
  for_each([&](const Range& range) {
    keys.push_back({range.begin, static_cast<std::uint32_t>(ranges.size())});
    ranges.push_back(range);
  });
  sort_keys(keys);

  Range furthest{};
  Range furthest_destination{};
  for (const SortKey& key : keys) {
    const Range& range = ranges[key.index];
    const Range& rival = range.destination ? furthest : furthest_destination;
    if (range.begin < rival.end) return std::minmax(range.request, rival.request);
    if (range.end > furthest.end) furthest = range;
    if (range.destination) furthest_destination = range;
  }
  return {};
}

/// Visits a job's ranges, which start at `begin_of(entry)`.
template <class BeginOf, class Visit>
void visit_job(const Job& job, bool destination, const BeginOf& begin_of, const Visit& visit) {
  const Entry* entries = job.batch.entries.data();
  for (std::size_t position = 0; position < job.count; ++position) {
    const std::uint32_t request = job.request(position);
    const Entry& entry = entries[request];
    if (entry.length == 0) continue;
    const std::uint64_t begin = begin_of(entry);
    visit(Range{begin, begin + entry.length, request, destination});
  }
}

void refuse(const Collision& collision, std::string_view where) {
  if (!collision) return;
  throw Error(Code::invalid_argument,
              fmt::format("requests {} and {} overlap in {}, and one of them writes there; the "
                          "requests of a batch are unordered, so submit them one after the other",
                          collision->first, collision->second, where));
}

void check_memory(const BatchState& batch) {
  const auto address = [](const Entry& entry) { return address_of(entry.memory); };
  refuse(find_collision([&](const auto& visit) {
           for (const Job& job : batch.jobs) visit_job(job, job.op == Op::read, address, visit);
         }),
         "memory");
}

void check_storage(const BatchState& batch) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::vector<const Job*>> media;
  for (const Job& job : batch.jobs) {
    const Location& location = job.segment->facts().location;
    media[{location.device, location.inode}].push_back(&job);
  }
  for (const auto& medium : media) {
    const std::vector<const Job*>& jobs = medium.second;
    const auto for_each = [&](const auto& visit) {
      for (const Job* job : jobs) {
        const std::uint64_t base = job->segment->facts().location.offset;
        const auto offset = [base](const Entry& entry) { return base + entry.offset; };
        visit_job(*job, job->op == Op::write, offset, visit);
      }
    };
    refuse(find_collision(for_each), jobs.front()->segment->facts().name);
  }
}

}  // namespace

void refuse_overlaps(const BatchState& batch) {
  if (batch.entries.size() < 2) return;
  const auto any = [&](Op op) {
    return std::any_of(batch.jobs.begin(), batch.jobs.end(),
                       [op](const Job& job) { return job.op == op; });
  };
  if (any(Op::read)) check_memory(batch);
  if (any(Op::write)) check_storage(batch);
}

}  // namespace headrace::detail
