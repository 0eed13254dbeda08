// Arrays that describe themselves through the CUDA array interface or DLPack.

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdlib>

#include "arguments.hpp"
#include "memory.hpp"

namespace headrace::python {
namespace {

nb::object export_dlpack(nb::handle array, const nb::object& stream) {
  const nb::object method = array.attr("__dlpack__");
  try {
    return method(nb::arg("stream") = stream, nb::arg("max_version") = nb::make_tuple(1, 0),
                  nb::arg("copy") = false);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return method(nb::arg("stream") = stream);  // A producer from before DLPack 1.0.
}

}  // namespace

std::uint64_t contiguous_extent(Extents shape, Extents strides, std::int64_t item) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  if (!strides.empty() && strides.size() != shape.size()) throw nb::cast_error();
  std::int64_t extent = item;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (!strides.empty() && shape[axis] != 1 && strides[axis] != extent) {
      refuse_memory(kNotContiguous);
    }
    if (shape[axis] < 0 || __builtin_mul_overflow(extent, shape[axis], &extent)) {
      throw nb::cast_error();
    }
  }
  return extent;
}

void Memory::take_cuda_array(nb::handle array, Op op, std::optional<Stream> stream) {
  const nb::object facts = array.attr("__cuda_array_interface__");
  const nb::object optional = facts.attr("get");
  if (op == Op::read && truth_of(facts["data"][1])) refuse_memory(kImmutable);
  if (!optional("mask").is_none()) refuse_memory("it has a mask; use its data");
  std::vector<std::int64_t> strides;
  if (const nb::object given = optional("strides"); !given.is_none()) {
    strides = nb::cast<std::vector<std::int64_t>>(given);
  }
  // As "<f4": the byte order, the kind, and the size.
  const auto type = nb::cast<std::string>(facts["typestr"]);
  const std::int64_t item = type.size() > 2 ? std::atoll(type.c_str() + 2) : 0;
  if (item <= 0) throw nb::cast_error();
  size_ = contiguous_extent(nb::cast<std::vector<std::int64_t>>(facts["shape"]), strides, item);
  data_ = reinterpret_cast<std::byte*>(nb::cast<std::uintptr_t>(facts["data"][0]));
  stream_ = stream ? *stream : to_stream(optional("stream")).value_or(Stream{});
  owner_ = nb::borrow(array);
}

void Memory::take_dlpack(nb::handle array, Op op, std::optional<Stream> stream) {
  const int device = nb::cast<int>(array.attr("__dlpack_device__")()[0]);
  if (device == nb::device::cuda::value || device == nb::device::cuda_managed::value) {
    stream_ = stream.value_or(Stream{});
  } else if (device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    refuse_memory("it is neither in host memory nor on a CUDA device");
  }
  // The producer orders the stream behind its own work. `None` is the default stream.
  const bool named = stream_ && stream_->handle != nullptr;
  const nb::object capsule = export_dlpack(
      array, named ? nb::cast(reinterpret_cast<std::uintptr_t>(stream_->handle)) : nb::none());

  using View = nb::ndarray<nb::ro>;
  nb::ndarray<> writable;
  if (op == Op::read && !nb::try_cast(capsule, writable, false)) refuse_memory(kImmutable);
  auto view = std::make_unique<View>(op == Op::read ? View(writable) : nb::cast<View>(capsule));
  const unsigned bits = view->dtype().bits * view->dtype().lanes;
  if (bits % 8 != 0) refuse_memory("its items are not whole bytes; view it as uint8");
  size_ =
      contiguous_extent({view->shape_ptr(), view->ndim()}, {view->stride_ptr(), view->ndim()}, 1) *
      (bits / 8);
  data_ = static_cast<std::byte*>(const_cast<void*>(view->data()));
  owner_ =
      nb::capsule(view.release(), [](void* held) noexcept { delete static_cast<View*>(held); });
}

}  // namespace headrace::python
