#include "integers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "arguments.hpp"

namespace headrace::python {
namespace {

[[noreturn]] void refuse(std::string_view what, std::string_view why) {
  throw Error(Code::invalid_argument, fmt::format("{} {}", what, why));
}

bool is_negative(std::uint64_t value) { return static_cast<std::int64_t>(value) < 0; }

}  // namespace

Integers::Integers(nb::handle object, std::string_view what) {
  if (nb::isinstance<nb::int_>(object) || nb::isinstance<nb::str>(object)) {
    values_ = copy_ = {to_size(object, what)};
  } else if (nb::try_cast(object, array_, false)) {
    take_array(what);
  } else {
    take_iterable(object, what);
  }
}

void Integers::take_array(std::string_view what) {
  const int device = array_.device_type();
  if (device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    refuse(what, "must be in host memory; copy them there, as with .cpu()");
  }
  if (array_.ndim() > 1) refuse(what, "must have one dimension; flatten them");
  if (array_.size() == 0) return;
  const auto code = static_cast<nb::dlpack::dtype_code>(array_.dtype().code);
  const bool is_signed = code == nb::dlpack::dtype_code::Int;
  const bool is_integer = is_signed || code == nb::dlpack::dtype_code::UInt;
  switch (is_integer && array_.dtype().lanes == 1 ? array_.dtype().bits : 0) {
    case 8:
      take_items<std::int8_t>(is_signed);
      break;
    case 16:
      take_items<std::int16_t>(is_signed);
      break;
    case 32:
      take_items<std::int32_t>(is_signed);
      break;
    case 64:
      take_items<std::int64_t>(is_signed);
      break;
    default:
      refuse(what, "must be integers; convert them, as with .astype(np.int64)");
  }
  if (is_signed && is_negative(std::reduce(values_.begin(), values_.end(), 0UL, std::bit_or()))) {
    const auto first = std::find_if(values_.begin(), values_.end(), is_negative);
    refuse(fmt::format("{}[{}]", what, first - values_.begin()), "must not be negative");
  }
}

template <class Signed>
void Integers::take_items(bool is_signed) {
  const std::int64_t stride = array_.ndim() == 0 ? 1 : array_.stride(0);
  if (sizeof(Signed) == sizeof(std::uint64_t) && stride == 1 &&
      reinterpret_cast<std::uintptr_t>(array_.data()) % alignof(std::uint64_t) == 0) {
    values_ = {static_cast<const std::uint64_t*>(array_.data()), array_.size()};
    return;
  }
  const std::uint64_t mask = is_signed ? UINT64_MAX : std::make_unsigned_t<Signed>(-1);
  const auto* at = static_cast<const std::byte*>(array_.data());
  copy_.resize(array_.size());
  for (std::uint64_t& value : copy_) {
    Signed item = 0;
    std::memcpy(&item, at, sizeof item);
    value = static_cast<std::uint64_t>(item) & mask;
    at += stride * static_cast<std::int64_t>(sizeof item);
  }
  values_ = copy_;
}

void Integers::take_iterable(nb::handle object, std::string_view what) {
  const nb::object iterator = nb::steal(PyObject_GetIter(object.ptr()));
  if (!iterator.is_valid()) {
    PyErr_Clear();
    values_ = copy_ = {to_unsigned(object, what)};
    return;
  }
  for (const nb::handle item : iterator) {
    try {
      copy_.push_back(to_unsigned(item, ""));
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}[{}]{}", what, copy_.size(), error.what()));
    }
  }
  values_ = copy_;
}

}  // namespace headrace::python
