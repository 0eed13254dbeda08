#include "headrace/transport.hpp"
#include "transport/aio/aio_transport.hpp"
#include "transport/posix/posix_transport.hpp"
#include "transport/uring/uring_transport.hpp"

namespace headrace {

std::vector<std::shared_ptr<Transport>> builtin_transports() {
  return {
      detail::make_uring_transport(),
      detail::make_aio_transport(),
      detail::make_posix_transport(),
  };
}

}  // namespace headrace
