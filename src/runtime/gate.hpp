#pragma once

#include <memory>
#include <vector>

#include "headrace/platform.hpp"
#include "runtime/batch_state.hpp"

// Holds a batch back until the work that the caller queued on an accelerator has finished.
//
// The waiting is done on the host, and no chunk is taken meanwhile. An accelerator stream that
// waited instead could deadlock on a shared hardware queue, a growing pool or a lazily loaded
// kernel.

namespace headrace::detail {

using Gate = std::vector<std::shared_ptr<Event>>;

/// What the batch must follow. Empty if those streams are idle. Throws for an unusable stream.
Gate record_gate(const BatchState& batch, const BatchOptions& options);

/// Starts the batch once all of the gate's events have finished.
void start_after(Gate gate, const std::shared_ptr<BatchState>& batch);

/// The accelerators whose memory the batch uses.
std::vector<Domain*> accelerators_of(const BatchState& batch);

}  // namespace headrace::detail
