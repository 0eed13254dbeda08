#pragma once

// What every function of the C API does at the boundary: check pointers and catch exceptions.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "headrace/error.hpp"
#include "headrace/headrace.h"

namespace headrace::detail {

hr_code to_c(Code code);

/// Makes the exception that is being handled this thread's latest failure.
hr_code record_failure(const char* function) noexcept;

/// One call from C. Its refusals read "`function`: why".
class Call {
 public:
  explicit Call(const char* function) : function_(function) {}

  [[noreturn]] void refuse(std::string_view why) const;

  template <typename T>
  T* need(T* pointer, const char* name) const {
    if (pointer == nullptr) refuse_null(name);
    return pointer;
  }

  template <typename T>
  std::span<T> array(T* items, std::size_t count, const char* name) const {
    return {count == 0 ? items : need(items, name), count};
  }

  std::vector<std::string> strings(const char* const* items, std::size_t count,
                                   const char* name) const;

  /// Where a new handle goes. Take it first, so that it is null after any failure.
  template <typename T>
  T*& output(T** handle, const char* name) const {
    return *need(handle, name) = nullptr;
  }

 private:
  [[noreturn]] void refuse_null(const char* name) const;

  const char* function_;
};

/// Runs `body(call)`, and turns what it throws into a code.
template <typename Body>
hr_code guarded(const char* function, const Body& body) noexcept {
  try {
    body(Call(function));
    return HR_OK;
  } catch (...) {
    return record_failure(function);
  }
}

}  // namespace headrace::detail
