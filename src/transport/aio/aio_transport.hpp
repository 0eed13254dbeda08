#pragma once

#include <memory>

#include "headrace/transport.hpp"

namespace headrace::detail {

/// Linux native AIO, for direct I/O where io_uring is forbidden.
std::shared_ptr<Transport> make_aio_transport();

}  // namespace headrace::detail
