#include "runtime/accounts.hpp"

#include <fmt/core.h>

#include <map>

#include "observe/json_text.hpp"
#include "runtime/domain.hpp"
#include "runtime/open_segment.hpp"

namespace headrace::detail {
namespace {

struct Part {
  std::uint64_t bytes = 0;
  std::string_view outcome = "ok";
};

/// By the index of their request.
using Parts = std::map<std::uint32_t, Part>;

void add_spans(Trace& trace, const Job& job, const Leg& leg, const Parts& parts,
               std::span<const Trace::Stage> stages) {
  const BatchState& batch = job.batch;
  constexpr std::array kPriorities{"high", "normal", "low"};
  const std::string common =
      fmt::format(R"("segment":{},"transport":{},"memory":{},"priority":"{}","batch":{})",
                  json_text(job.segment->facts().name), json_text(leg.transport().name()),
                  json_text(job.domain.name()),
                  kPriorities.at(static_cast<std::size_t>(batch.priority())), batch.number);
  for (const auto& [request, part] : parts) {
    const Entry& entry = batch.entries[request];
    trace.add({job.op == Op::read ? "read" : "write",
               fmt::format(R"({},"request":{},"offset":{},"length":{},"bytes":{},"outcome":"{}")",
                           common, request, entry.offset, entry.length, part.bytes, part.outcome),
               batch.submitted, stages});
  }
}

}  // namespace

void trace_parcel(Trace& trace, const Parcel& parcel) {
  const Job& job = parcel.job();
  const BatchState& batch = job.batch;
  const Parcel::Times& times = parcel.times;
  const bool read = job.op == Op::read;
  const Clock::time_point now = Clock::now();
  const Clock::time_point sent = times.sent != Clock::time_point() ? times.sent : now;
  const bool copied_in = !read && parcel.copy_started() != Clock::time_point();
  const std::array<Trace::Stage, 6> stages{{
      {"check", batch.checked},
      {"wait for stream", batch.released},
      {"queue", copied_in ? parcel.copy_started() : sent},
      {"copy in", sent},
      {parcel.copies_only ? "page cache" : "storage", times.served},
      {read && parcel.staged ? "copy out" : "finish", now},
  }};

  Parts parts;
  for (const Extent& extent : parcel.extents) {
    for (const Piece& piece : parcel.pieces_of(extent)) {
      Part& part = parts[job.request(piece.position)];
      part.bytes += piece.length;
      if (extent.error) part.outcome = extent.split ? "retried" : to_string(extent.error->code());
    }
  }
  add_spans(trace, job, *parcel.step().leg, parts, stages);
}

void trace_unsent(Trace& trace, const Job& job, Cursor rest) {
  const BatchState& batch = job.batch;
  Parts parts;
  for (; rest.position < job.count; ++rest.position, rest.skip = 0) {
    const std::uint32_t request = job.request(rest.position);
    const std::uint64_t bytes = job.span_of(batch.entries[request], rest.skip).length;
    if (bytes > 0) parts[request] = {bytes, to_string(batch.stop_reason()->code())};
  }
  const std::array<Trace::Stage, 2> stages{{{"check", batch.checked}, {"queue", Clock::now()}}};
  add_spans(trace, job, job.first_choice, parts, stages);
}

}  // namespace headrace::detail
