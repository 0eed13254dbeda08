#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "bindings.hpp"

namespace headrace::python {

/// A row of sizes or offsets: an integer array in host memory, any iterable of integers, or one
/// integer. A contiguous array of 64-bit integers is borrowed, and anything else is copied.
class Integers {
 public:
  /// Throws `Error`, which names them `what`, unless they are integers and none is negative.
  Integers(nb::handle object, std::string_view what);
  Integers(const Integers&) = delete;
  Integers& operator=(const Integers&) = delete;

  std::span<const std::uint64_t> values() const { return values_; }

 private:
  void take_array(std::string_view what);
  template <class Signed>
  void take_items(bool is_signed);
  void take_iterable(nb::handle object, std::string_view what);

  nb::ndarray<nb::ro> array_;
  std::vector<std::uint64_t> copy_;
  std::span<const std::uint64_t> values_;
};

}  // namespace headrace::python
