#include <fmt/core.h>

#include "capi/boundary.hpp"
#include "capi/conversions.hpp"

using headrace::BatchOptions;
using headrace::detail::Call;
using headrace::detail::guarded;

namespace {

headrace::Priority priority_from_c(int priority, Call call) {
  if (priority == HR_PRIORITY_NORMAL) return headrace::Priority::normal;
  if (priority == HR_PRIORITY_HIGH) return headrace::Priority::high;
  if (priority == HR_PRIORITY_LOW) return headrace::Priority::low;
  call.refuse(
      fmt::format("the priority {} is none of HR_PRIORITY_LOW, _NORMAL and _HIGH", priority));
}

/// The result points into `streams`.
BatchOptions from_c(const hr_batch_options* options, std::vector<headrace::Stream>& streams,
                    Call call) {
  if (options == nullptr) return {};
  BatchOptions settings{.priority = priority_from_c(options->priority, call),
                        .checksum = options->checksum};
  if (options->deadline_ns != 0) settings.deadline.emplace(options->deadline_ns);
  if (options->stream != nullptr) settings.stream = headrace::Stream{options->stream};
  for (void* stream :
       call.array(options->more_streams, options->more_stream_count, "more_streams")) {
    streams.push_back({stream});
  }
  settings.more_streams = streams;
  return settings;
}

headrace::Pieces from_c(const hr_pieces* given, Call call) {
  const hr_pieces& pieces = *call.need(given, "pieces");
  if (pieces.count > 0 && (pieces.lengths != nullptr) == (pieces.length != 0)) {
    call.refuse("the pieces need either lengths, or one length that is not zero");
  }
  return {call.array(pieces.offsets, pieces.count, "offsets"),
          pieces.lengths != nullptr ? std::span(pieces.lengths, pieces.count)
                                    : std::span(&pieces.length, 1),
          call.array(pieces.buffer_offsets, pieces.count, "buffer_offsets")};
}

std::vector<headrace::Request> from_c(const hr_request* given, size_t count, Call call) {
  std::vector<headrace::Request> requests;
  requests.reserve(count);
  for (const hr_request& request : call.array(given, count, "requests")) {
    requests.push_back(request_from_c(request, requests.size(), call));
  }
  return requests;
}

/// Gives a handle to the batch that `submit(call, options)` returns.
template <typename Submit>
hr_code start(const char* function, const hr_batch_options* options, hr_batch** batch,
              const Submit& submit) {
  return guarded(function, [&](Call call) {
    hr_batch*& made = call.output(batch, "batch");
    // First, so that nothing can fail once the requests have started.
    auto handle = std::make_shared<hr_batch>();
    std::vector<headrace::Stream> streams;
    handle->batch = submit(call, from_c(options, streams, call));
    made = handle.get();
    made->callers_share = std::move(handle);
  });
}

}  // namespace

hr_code hr_read(hr_segment* segment, void* memory, uint64_t length, uint64_t offset,
                const hr_batch_options* options, hr_batch** batch) {
  return start(__func__, options, batch, [&](Call call, const BatchOptions& settings) {
    return call.need(segment, "segment")->segment.read(memory, length, offset, settings);
  });
}

hr_code hr_write(hr_segment* segment, const void* memory, uint64_t length, uint64_t offset,
                 const hr_batch_options* options, hr_batch** batch) {
  return start(__func__, options, batch, [&](Call call, const BatchOptions& settings) {
    return call.need(segment, "segment")->segment.write(memory, length, offset, settings);
  });
}

hr_code hr_readv(hr_segment* segment, void* buffer, uint64_t buffer_size, const hr_pieces* pieces,
                 const hr_batch_options* options, hr_batch** batch) {
  return start(__func__, options, batch, [&](Call call, const BatchOptions& settings) {
    return call.need(segment, "segment")
        ->segment.readv(buffer, buffer_size, from_c(pieces, call), settings);
  });
}

hr_code hr_writev(hr_segment* segment, const void* buffer, uint64_t buffer_size,
                  const hr_pieces* pieces, const hr_batch_options* options, hr_batch** batch) {
  return start(__func__, options, batch, [&](Call call, const BatchOptions& settings) {
    return call.need(segment, "segment")
        ->segment.writev(buffer, buffer_size, from_c(pieces, call), settings);
  });
}

hr_code hr_submit(hr_engine* engine, const hr_request* requests, size_t count,
                  const hr_batch_options* options, hr_batch** batch) {
  return start(__func__, options, batch, [&](Call call, const BatchOptions& settings) {
    return call.need(engine, "engine")->engine.submit(from_c(requests, count, call), settings);
  });
}
