#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "arguments.hpp"
#include "flight.hpp"

namespace headrace::python {
namespace {

using namespace nb::literals;

void wait(const BatchHandle& handle, nb::handle timeout, nb::handle stream) {
  Flight& flight = *handle.flight;
  const Batch& batch = flight.batch();
  const std::chrono::nanoseconds patience = to_duration(timeout, "timeout").value_or(kForever);
  const std::optional<Stream> follower = to_stream(stream);
  const auto enqueued_within = [&](auto time) { return batch.enqueued_within(time); };
  if (follower ? !wait_interruptibly(enqueued_within, patience) : !flight.done_within(patience)) {
    throw Error(Code::timed_out, fmt::format("the batch did not end within {:g} s; it goes on",
                                             std::chrono::duration<double>(patience).count()));
  }
  try {
    if (follower) {
      const WithoutGil released;
      batch.wait(*follower);
    } else {
      batch.wait();
    }
  } catch (const Error&) {
    if (flight.done()) flight.mark_heard();
    throw;
  }
  if (flight.done() && !follower) flight.mark_heard();
}

const Batch& ended(const BatchHandle& handle) {
  handle.flight->done_within(kForever);
  handle.flight->mark_heard();
  return handle.flight->batch();
}

/// A buffer may refer to its own batch. The collector learns of that only once the batch has ended,
/// so that it never clears a buffer in use. A batch that ends amid a collection survives it.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  const Flight& flight = *nb::inst_ptr<BatchHandle>(self)->flight;
  try {
    if (!flight.batch().done()) return 0;
  } catch (const Error&) {
    return 0;  // It is from before a fork.
  }
  for (const Memory& memory : flight.cargo().memories) {
    // Before 3.13, clearing a memoryview that is still exported crashes.
    if (!PyMemoryView_Check(memory.owner().ptr())) Py_VISIT(memory.owner().ptr());
  }
  return 0;
}

void bind_result(nb::module_& module) {
  nb::class_<Result>(module, "Result", "How one request ended.")
      .def_prop_ro("ok", &Result::ok, "Whether every byte was moved.")
      .def_ro("bytes", &Result::bytes, "The bytes that were moved.")
      .def_ro("transport", &Result::transport, "The segment's transport, staged or not.")
      .def_prop_ro(
          "buffering", [](const Result& result) { return to_string(result.buffering); },
          "Why bytes went through the page cache, or 'none'.")
      .def_ro("crc32c", &Result::crc32c, "The data's CRC32C, if it was asked for.")
      .def_prop_ro(
          "error",
          [](const Result& result) {
            return result.ok() ? nb::none() : to_exception(*result.error);
          },
          "The headrace.Error, or None.")
      .def("__repr__", [](const Result& result) {
        return fmt::format("<headrace.Result {}, {} bytes, {}>",
                           result.ok() ? "ok" : to_string(result.error->code()), result.bytes,
                           result.transport);
      });
}

}  // namespace

void bind_batch(nb::module_& module) {
  bind_result(module);
  static const std::array<PyType_Slot, 2> kSlots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {0, nullptr}}};
  nb::class_<BatchHandle>(module, "Batch", nb::type_slots(kSlots.data()),
                          "Submitted requests. They run in any order, and finish whether or not "
                          "anyone waits.\n\nA batch keeps its buffers alive until it has ended.")
      .def("wait", wait, "timeout"_a = nb::none(), nb::kw_only(), "stream"_a = nb::none(),
           "Blocks until all requests have ended, then raises the first failure, if any.\n\n"
           "After `timeout` seconds it raises an Error that is also a TimeoutError, and the batch\n"
           "goes on, as it does after Ctrl-C. With `stream`, it returns once the last copy to the\n"
           "GPU is enqueued and that stream is ordered behind it.")
      .def(
          "done", [](const BatchHandle& handle) { return handle.flight->done(); },
          "Whether all requests have ended. Does not block.")
      .def(
          "cancel",
          [](const BatchHandle& handle) {
            handle.flight->mark_heard();
            const WithoutGil released;
            handle.flight->batch().cancel();
          },
          "Fails what has not been sent with 'canceled'. Wait before reusing the buffers.")
      .def(
          "results", [](const BatchHandle& handle) { return ended(handle).results(); },
          "Waits, and gives a Result for each request, in order. Never raises for I/O.")
      .def(
          "result",
          [](const BatchHandle& handle, nb::handle index) {
            return ended(handle).result(to_unsigned(index, "index"));
          },
          "index"_a, "Waits, and gives the Result of one request. Never raises for I/O.")
      .def(
          "fileno", [](const BatchHandle& handle) { return handle.flight->batch().fd(); },
          "A descriptor that is readable once the batch has ended. The batch owns it.")
      .def(
          "on_done",
          [](nb::handle self, const nb::callable& callback) {
            nb::module_::import_("headrace._notify").attr("call_when_done")(self, callback);
          },
          "callback"_a,
          "Calls `callback(batch)` once the batch has ended, on a background thread.\n\n"
          "Callbacks run one at a time, and the interpreter waits for them before it exits.")
      .def(
          "__await__",
          [](nb::handle self) {
            return nb::module_::import_("headrace._asyncio").attr("wait")(self).attr("__await__")();
          },
          "As `wait`, for asyncio. If the task is cancelled, the batch goes on.")
      .def_prop_ro(
          "size", [](const BatchHandle& handle) { return handle.flight->batch().size(); },
          "The number of requests.")
      .def("__repr__", [](const BatchHandle& handle) {
        return fmt::format("<headrace.Batch of {} requests>", handle.flight->batch().size());
      });
}

}  // namespace headrace::python
