#include "runtime/gate.hpp"

#include <algorithm>

#include "runtime/runtime.hpp"
#include "runtime/scheduler.hpp"

namespace headrace::detail {
namespace {

void poll_gate(Gate gate, const std::shared_ptr<BatchState>& batch, Clock::time_point since) {
  try {
    while (!gate.empty() && !batch->stopped() && gate.back()->finished()) gate.pop_back();
    if (batch->stopped()) return;
    if (gate.empty()) {
      if (batch->number != 0) batch->released = Clock::now();
      return start_in_background(batch);
    }
    batch->runtime().streams().post([gate, batch, since] { poll_gate(gate, batch, since); },
                                    time_after(poll_delay(since)));
  } catch (const Error& error) {
    batch->stop(error);
  }
}

void record(Gate& gate, const BatchState& batch, std::optional<Stream> stream) {
  std::vector<Domain*> owners = accelerators_of(batch);
  // A null handle is the default stream of each device that the memory is on.
  if (stream && (stream->handle != nullptr || owners.empty())) {
    Domain* owner = batch.runtime().domains().of_stream(*stream);
    if (owner == nullptr && stream->handle != nullptr) {
      throw Error(Code::invalid_argument, "the batch's stream belongs to no accelerator in use");
    }
    owners.assign(owner != nullptr ? 1 : 0, owner);
  }
  for (Domain* owner : owners) {
    if (auto event = owner->device->record(stream.value_or(Stream{}))) {
      gate.push_back(std::move(event));
    }
  }
}

}  // namespace

Gate record_gate(const BatchState& batch, const BatchOptions& options) {
  Gate gate;
  record(gate, batch, options.stream);
  for (const Stream stream : options.more_streams) record(gate, batch, stream);
  return gate;
}

void start_after(Gate gate, const std::shared_ptr<BatchState>& batch) {
  start_queueing(*batch);
  poll_gate(std::move(gate), batch, Clock::now());
}

std::vector<Domain*> accelerators_of(const BatchState& batch) {
  std::vector<Domain*> found;
  for (const Job& job : batch.jobs) {
    if (!job.domain.is_host && std::find(found.begin(), found.end(), &job.domain) == found.end()) {
      found.push_back(&job.domain);
    }
  }
  return found;
}

}  // namespace headrace::detail
