#pragma once

#include <cerrno>
#include <string_view>

#include "headrace/error.hpp"

namespace headrace::detail {

/// Passes on a system call's result, or throws "`context`: the cause" if it is negative.
inline int check(int result, std::string_view context) {
  if (result < 0) throw Error::from_errno(errno, context);
  return result;
}

}  // namespace headrace::detail
