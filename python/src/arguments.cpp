#include "arguments.hpp"

#include <fmt/core.h>
#include <nanobind/stl/string_view.h>

#include <cmath>

namespace headrace::python {
namespace {

[[noreturn]] void refuse(std::string_view what, std::string_view wanted, nb::handle value) {
  PyErr_Clear();
  throw Error(Code::invalid_argument,
              fmt::format("{} must be {}, not {}", what, wanted, type_of(value)));
}

Priority to_priority(nb::handle value) {
  std::string_view text;
  if (nb::try_cast(value, text)) {
    if (text == "normal") return Priority::normal;
    if (text == "high") return Priority::high;
    if (text == "low") return Priority::low;
  }
  throw Error(
      Code::invalid_argument,
      fmt::format("{} is no priority: use 'high', 'normal' or 'low'", nb::repr(value).c_str()));
}

}  // namespace

std::uint64_t to_unsigned(nb::handle value, std::string_view what) {
  const nb::object number = nb::steal(PyNumber_Index(value.ptr()));
  if (!number.is_valid()) refuse(what, "an integer", value);
  const std::uint64_t result = PyLong_AsUnsignedLong(number.ptr());
  if (result != UINT64_MAX || PyErr_Occurred() == nullptr) return result;
  PyErr_Clear();
  if (number < nb::int_(0)) {
    throw Error(Code::invalid_argument, fmt::format("{} must not be negative", what));
  }
  throw Error(Code::out_of_range, fmt::format("{} does not fit 64 bits", what));
}

std::uint64_t to_size(nb::handle value, std::string_view what) {
  std::string_view text;
  return nb::try_cast(value, text) ? parse_size(text) : to_unsigned(value, what);
}

std::optional<std::chrono::nanoseconds> to_duration(nb::handle value, std::string_view what) {
  constexpr double kCenturySeconds = 3.2e9;
  if (value.is_none()) return std::nullopt;
  double seconds = 0;
  if (!nb::try_cast(value, seconds)) refuse(what, "a number of seconds", value);
  if (std::isnan(seconds)) throw Error(Code::invalid_argument, fmt::format("{} is NaN", what));
  if (seconds > kCenturySeconds) return std::nullopt;
  return std::chrono::ceil<std::chrono::nanoseconds>(
      std::chrono::duration<double>(std::max(seconds, 0.0)));
}

std::string to_name(nb::handle value) {
  PyObject* converted = nullptr;
  if (PyUnicode_FSConverter(value.ptr(), &converted) == 0) {
    nb::python_error error;
    throw Error(Code::invalid_argument, "cannot use the name: " + cause_of(error));
  }
  const auto name = nb::steal<nb::bytes>(converted);
  return {name.c_str(), name.size()};
}

std::optional<Stream> to_stream(nb::handle value) {
  if (value.is_none()) return std::nullopt;
  nb::object handle;
  if (nb::isinstance<nb::int_>(value) && !nb::isinstance<nb::bool_>(value)) {
    handle = nb::borrow(value);
  } else if (nb::hasattr(value, "cuda_stream")) {
    handle = value.attr("cuda_stream");
  } else if (nb::hasattr(value, "__cuda_stream__")) {
    handle = value.attr("__cuda_stream__")()[1];
  } else if (nb::hasattr(value, "ptr") && nb::hasattr(value, "wait_event")) {
    handle = value.attr("ptr");
  } else {
    refuse("stream", "a CUDA stream or its handle", value);
  }
  const std::uint64_t address = to_unsigned(handle, "stream");
  // 1 is cudaStreamLegacy, which the engine knows as the null stream of each device.
  return Stream{address == 1 ? nullptr : reinterpret_cast<void*>(address)};
}

BatchOptions to_options(nb::handle priority, nb::handle deadline, nb::handle stream,
                        bool checksum) {
  return {.priority = to_priority(priority),
          .deadline = to_duration(deadline, "deadline"),
          .stream = to_stream(stream),
          .checksum = checksum};
}

bool truth_of(nb::handle value) { return static_cast<bool>(nb::bool_(value)); }

std::string text_of(nb::handle value) {
  const auto text =
      nb::borrow<nb::bytes>(nb::str(value).attr("encode")("utf-8", "backslashreplace"));
  return {text.c_str(), text.size()};
}

std::string type_of(nb::handle value) { return nb::inst_name(value).c_str(); }

std::string cause_of(nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw std::move(error);
  return text_of(error.value());
}

}  // namespace headrace::python
