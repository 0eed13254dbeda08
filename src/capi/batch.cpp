#include "capi/boundary.hpp"
#include "capi/handles.hpp"

using headrace::detail::Call;
using headrace::detail::guarded;

hr_code hr_wait(hr_batch* batch) {
  return guarded(__func__, [&](Call call) { call.need(batch, "batch")->batch.wait(); });
}

hr_code hr_wait_for(hr_batch* batch, int64_t timeout_ns) {
  return guarded(__func__, [&](Call call) {
    call.need(batch, "batch")->batch.wait(std::chrono::nanoseconds(timeout_ns));
  });
}

hr_code hr_wait_stream(hr_batch* batch, void* stream) {
  return guarded(__func__, [&](Call call) {
    call.need(batch, "batch")->batch.wait(headrace::Stream{stream});
  });
}

hr_code hr_done(hr_batch* batch, bool* done) {
  return guarded(__func__, [&](Call call) {
    *call.need(done, "done") = call.need(batch, "batch")->batch.done();
  });
}

hr_code hr_cancel(hr_batch* batch) {
  return guarded(__func__, [&](Call call) { call.need(batch, "batch")->batch.cancel(); });
}

hr_code hr_on_done(hr_batch* batch, hr_callback callback, void* context) {
  return guarded(__func__, [&](Call call) {
    call.need(callback, "callback");
    // The callback may destroy the batch before `on_done` has returned.
    const std::shared_ptr<hr_batch> handle = call.need(batch, "batch")->shared_from_this();
    handle->batch.on_done(
        [handle, callback, context] { callback(handle.get(), hr_wait(handle.get()), context); });
  });
}

hr_code hr_batch_fd(hr_batch* batch, int* fd) {
  return guarded(__func__,
                 [&](Call call) { *call.need(fd, "fd") = call.need(batch, "batch")->batch.fd(); });
}

hr_code hr_batch_size(hr_batch* batch, size_t* size) {
  return guarded(__func__, [&](Call call) {
    *call.need(size, "size") = call.need(batch, "batch")->batch.size();
  });
}

hr_code hr_batch_result(hr_batch* batch, size_t index, hr_result* result) {
  return guarded(__func__, [&](Call call) {
    call.need(result, "result");
    const headrace::Result found = call.need(batch, "batch")->batch.result(index);
    // The batch keeps its errors, and the names are literals.
    *result = {.code = found.ok() ? HR_OK : headrace::detail::to_c(found.error->code()),
               .system_errno = found.ok() ? 0 : found.error->system_errno(),
               .message = found.ok() ? "" : found.error->what(),
               .bytes = found.bytes,
               .transport = found.transport.data(),
               .buffering = to_string(found.buffering).data(),
               .has_crc32c = found.crc32c.has_value(),
               .crc32c = found.crc32c.value_or(0)};
  });
}

void hr_batch_destroy(hr_batch* batch) {
  if (batch == nullptr) return;
  const std::shared_ptr<hr_batch> share = std::move(batch->callers_share);
  try {
    // Not left to the destructor, which a callback's share may put off.
    batch->batch.done_within(std::chrono::nanoseconds::max());
  } catch (const std::exception&) {
    // This is a forked child, where the batch does not run.
  }
}

void hr_batch_detach(hr_batch* batch) {
  if (batch == nullptr) return;
  const std::shared_ptr<hr_batch> share = std::move(batch->callers_share);
  batch->detached = true;
}
