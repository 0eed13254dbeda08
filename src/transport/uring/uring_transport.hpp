#pragma once

#include <memory>

#include "headrace/transport.hpp"

namespace headrace::detail {

/// io_uring, with registered files and buffers.
std::shared_ptr<Transport> make_uring_transport();

}  // namespace headrace::detail
