#pragma once

// Conversions that more than one part of the C API needs.

#include <fmt/core.h>

#include <vector>

#include "capi/boundary.hpp"
#include "capi/handles.hpp"

namespace headrace::detail {

/// `index` is for the error.
inline Request request_from_c(const hr_request& request, std::size_t index, Call call) {
  if (request.op != HR_READ && request.op != HR_WRITE) {
    call.refuse(
        fmt::format("the op {} of request {} is neither HR_READ nor HR_WRITE", request.op, index));
  }
  return {request.op == HR_READ ? Op::read : Op::write,
          request.checksum,
          request.segment != nullptr ? &request.segment->segment : nullptr,
          request.memory,
          request.length,
          request.offset};
}

/// The result points into `route`.
inline std::vector<hr_route_choice> to_c(const std::vector<RouteChoice>& route) {
  std::vector<hr_route_choice> choices;
  choices.reserve(route.size());
  for (const RouteChoice& choice : route) {
    choices.push_back(
        {choice.transport.c_str(), choice.passed_over_because.c_str(), choice.mode.c_str()});
  }
  return choices;
}

}  // namespace headrace::detail
