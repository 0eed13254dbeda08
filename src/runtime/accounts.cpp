#include "runtime/accounts.hpp"

#include <fmt/core.h>

#include <map>

#include "observe/json_text.hpp"
#include "runtime/domain.hpp"
#include "runtime/open_segment.hpp"

namespace headrace::detail {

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

  struct Part {
    std::uint64_t bytes = 0;
    std::string_view outcome = "ok";
  };
  std::map<std::uint32_t, Part> parts;
  for (const Extent& extent : parcel.extents) {
    for (const Piece& piece : parcel.pieces_of(extent)) {
      Part& part = parts[job.request(piece.position)];
      part.bytes += piece.length;
      if (extent.error) part.outcome = extent.split ? "retried" : to_string(extent.error->code());
    }
  }
  constexpr std::array kPriorities{"high", "normal", "low"};
  const std::string common =
      fmt::format(R"("segment":{},"transport":{},"memory":{},"priority":"{}","batch":{})",
                  json_text(job.segment->facts().name),
                  json_text(parcel.step().leg->transport().name()), json_text(job.domain.name()),
                  kPriorities.at(static_cast<std::size_t>(batch.priority())), batch.number);
  for (const auto& [request, part] : parts) {
    const Entry& entry = batch.entries[request];
    trace.add({read ? "read" : "write",
               fmt::format(R"({},"request":{},"offset":{},"length":{},"bytes":{},"outcome":"{}")",
                           common, request, entry.offset, entry.length, part.bytes, part.outcome),
               batch.submitted, stages});
  }
}

}  // namespace headrace::detail
