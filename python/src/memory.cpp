#include "memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "arguments.hpp"

namespace headrace::python {
namespace {

constexpr std::string_view kHoldsObjects = "it holds references to Python objects, and not data";

/// In a format of the struct module, the names of fields stand between colons.
bool names_objects(const char* format) {
  for (bool in_name = false; format != nullptr && *format != '\0'; ++format) {
    if (*format == ':') in_name = !in_name;
    if (*format == 'O' && !in_name) return true;
  }
  return false;
}

bool is_instance(nb::handle object, nb::handle type) {
  return type.is_valid() &&
         PyType_IsSubtype(Py_TYPE(object.ptr()), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

}  // namespace

Memory::Memory(nb::handle object, Op op, std::optional<Stream> stream) {
  std::string why;
  try {
    take(object, op, stream);
    return;
  } catch (const Error& error) {
    why = error.what();
  } catch (nb::python_error& error) {
    PyBuffer_Release(&buffer_);
    why = cause_of(error);
  } catch (const nb::cast_error&) {
    why = "it describes its memory wrongly";
  }
  PyBuffer_Release(&buffer_);
  throw Error(Code::invalid_argument,
              fmt::format("cannot {} this {}: {}", op == Op::read ? "read into" : "write from",
                          type_of(object), why));
}

Memory::Memory(Memory&& other) noexcept
    : data_(other.data_),
      size_(other.size_),
      stream_(other.stream_),
      buffer_(std::exchange(other.buffer_, {})),
      owner_(std::move(other.owner_)) {}

Memory::~Memory() { PyBuffer_Release(&buffer_); }

void Memory::take(nb::handle object, Op op, std::optional<Stream> stream) {
  static nb::handle torch_tensor;
  static nb::handle jax_array;
  const bool has_buffer = PyObject_CheckBuffer(object.ptr()) != 0;
  if (has_buffer && PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_FULL_RO) == 0) {
    return take_buffer(op);
  }
  if (has_buffer) PyErr_Clear();
  if (is_instance(object, imported_type("torch", "Tensor", torch_tensor))) {
    return take_torch(object, op, stream);
  }
  // Neither of JAX's exports says that it is immutable, and only DLPack waits for its value.
  if (imported_type("jax", "Array", jax_array).is_valid() && nb::isinstance(object, jax_array)) {
    if (op == Op::read) refuse_memory(kImmutable);
    return take_dlpack(object, op, stream);
  }
  // NumPy has no format for bfloat16, float8 or datetime64, but gives their bytes without one.
  if (has_buffer && nb::hasattr(object, "__array_interface__") &&
      PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_STRIDES) == 0) {
    if (truth_of(object.attr("dtype").attr("hasobject"))) refuse_memory(kHoldsObjects);
    return take_buffer(op);
  }
  PyErr_Clear();
  if (nb::hasattr(object, "__cuda_array_interface__")) return take_cuda_array(object, op, stream);
  if (nb::hasattr(object, "__dlpack__")) return take_dlpack(object, op, stream);
  if (!has_buffer) refuse_memory("it is neither a buffer nor a tensor");
  // Once more, now for the exporter's reason.
  if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_FULL_RO) != 0) throw nb::python_error();
  take_buffer(op);
}

void Memory::take_buffer(Op op) {
  if (op == Op::read && buffer_.readonly != 0) refuse_memory(kImmutable);
  if (PyBuffer_IsContiguous(&buffer_, 'C') == 0) refuse_memory(kNotContiguous);
  if (names_objects(buffer_.format)) refuse_memory(kHoldsObjects);
  data_ = static_cast<std::byte*>(buffer_.buf);
  size_ = buffer_.len;
}

std::vector<Stream> follow_streams(std::span<const Memory> memories, BatchOptions& options) {
  std::vector<Stream> more;
  for (const Memory& memory : memories) {
    if (memory.on_host()) continue;
    const auto same = [&](Stream other) { return other.handle == memory.stream()->handle; };
    if (!options.stream) options.stream = memory.stream();
    if (!same(*options.stream) && std::none_of(more.begin(), more.end(), same)) {
      more.push_back(*memory.stream());
    }
  }
  options.more_streams = more;
  return more;
}

nb::handle imported_type(const char* library, const char* name, nb::handle& cache) {
  if (cache.is_valid()) return cache;
  const nb::object module = nb::steal(PyImport_GetModule(nb::str(library).ptr()));
  PyErr_Clear();
  if (!module.is_valid()) return {};
  nb::object type = nb::getattr(module, name, nb::none());
  if (type.is_type()) cache = type.release();
  return cache;
}

void refuse_memory(std::string_view why) { throw Error(Code::invalid_argument, std::string(why)); }

}  // namespace headrace::python
