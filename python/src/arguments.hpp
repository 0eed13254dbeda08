#pragma once

// Python values as the engine takes them. Each throws `Error` for a bad one, and names it `what`.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "bindings.hpp"

namespace headrace::python {

/// An `int`, or anything else with `__index__`, that fits 64 bits and is not negative.
std::uint64_t to_unsigned(nb::handle value, std::string_view what);

/// The same, or a text such as "4KiB".
std::uint64_t to_size(nb::handle value, std::string_view what);

/// Seconds, or nothing for `None` and for a time too long to count. A negative time is zero.
std::optional<std::chrono::nanoseconds> to_duration(nb::handle value, std::string_view what);

/// A `str`, `bytes` or `os.PathLike`, in the bytes of the file system.
std::string to_name(nb::handle value);

/// A stream of PyTorch, CuPy or cuda.core, or its handle as an `int`. Nothing for `None`.
std::optional<Stream> to_stream(nb::handle value);

/// The keywords that every kind of submit takes.
BatchOptions to_options(nb::handle priority, nb::handle deadline, nb::handle stream, bool checksum);

/// Python's `bool(value)` and `str(value)`. nanobind's classes of those names do not convert an
/// attribute or an item, but take it to have their type.
bool truth_of(nb::handle value);
std::string text_of(nb::handle value);

/// Such as "numpy.ndarray".
std::string type_of(nb::handle value);

/// What Python raised, for a message. Throws it again unless it is an `Exception`, as Ctrl-C is
/// not.
std::string cause_of(nb::python_error& error);

}  // namespace headrace::python
