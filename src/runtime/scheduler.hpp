#pragma once

#include <memory>

#include "runtime/batch_state.hpp"
#include "runtime/parcel.hpp"

// Where parcels run. One that only copies goes to its domain's workers, and any other to a lane of
// its device. A job follows its latest parcel, so a file that is partly cached moves to and fro.

namespace headrace::detail {

/// Starts the clock of a batch that is going to wait for its streams or for the engine's threads.
void start_queueing(BatchState& batch);

/// Then starts its jobs on the engine's threads.
void start_in_background(const std::shared_ptr<BatchState>& batch);

/// The same, but a small batch is started on the calling thread, which spares it two hand-offs.
/// Only for the thread that submits, before anybody else has the handle.
void start(const std::shared_ptr<BatchState>& batch);

/// Queues a parcel where it belongs, and the rest of its job with it if `with_job`.
void hand_over(ParcelPtr parcel, bool with_job);

}  // namespace headrace::detail
