#include <nanobind/stl/string_view.h>

#include "bindings.hpp"

namespace headrace::python {

nb::str to_text(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text));
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

nb::object to_exception(const Error& error) {
  // Never released, so that it still works while the interpreter is shutting down.
  static const nb::handle make =
      nb::object(nb::module_::import_("headrace._errors").attr("make_error")).release();
  return make(to_string(error.code()), to_text(error.what()), error.system_errno());
}

void bind_errors() {
  to_exception(Error(Code::io, ""));  // Imports now: an import can hand the GIL to another thread.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const nb::object exception = to_exception(error);
      PyErr_SetObject(exception.type().ptr(), exception.ptr());
    }
  });
}

}  // namespace headrace::python
