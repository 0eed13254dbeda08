#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string_view>
#include <vector>

#include "headrace/engine.hpp"

namespace headrace::python {

namespace nb = nanobind;

/// An engine or segment lives as long as anything that came from it. They are shared in C++, and
/// not as Python objects, so that they are part of no reference cycle.
using SharedEngine = std::shared_ptr<const Engine>;
using SharedSegment = std::shared_ptr<const Segment>;

/// The engine behind a `headrace.Engine`. Throws `invalid_argument` for any other object.
SharedEngine to_engine(nb::handle object);

/// The segment behind a `headrace.Segment`. Throws `invalid_argument` for any other object.
SharedSegment to_segment(nb::handle object);

/// The engine that opened a segment from `to_segment`.
SharedEngine engine_of(const SharedSegment& segment);

/// A new `headrace.Segment`.
nb::object wrap_segment(SharedEngine engine, Segment segment);

/// A `headrace.Error`. One that is thrown out of a binding becomes this by itself.
nb::object to_exception(const Error& error);

/// Text that may hold a path, which need not be UTF-8.
nb::str to_text(std::string_view text);

void bind_errors();
void bind_batch(nb::module_& module);
void bind_mailbox(nb::module_& module);
void bind_info(nb::module_& module);
void bind_segment(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_safetensors(nb::module_& module);

}  // namespace headrace::python
