#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "headrace/error.hpp"

namespace headrace::detail {

/// An error that begins with `context`, if the device behind `fd` is gone or now ends before `end`.
/// The kernel reports both as the end of a file or as a lack of space, which misleads.
std::optional<Error> find_loss(int fd, std::uint64_t end, std::string_view context);

}  // namespace headrace::detail
