#pragma once

#include <memory>

#include "headrace/transport.hpp"

namespace headrace::detail {

/// Blocking `pread` and `pwrite` on threads. It works everywhere.
std::shared_ptr<Transport> make_posix_transport();

}  // namespace headrace::detail
