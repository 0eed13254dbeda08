#include <array>

#include "headrace/transport.hpp"
#include "transport/aio/aio_transport.hpp"
#include "transport/cufile/cufile_vendor.hpp"
#include "transport/direct_storage/direct_storage_transport.hpp"
#include "transport/posix/posix_transport.hpp"
#include "transport/uring/uring_transport.hpp"

namespace headrace {

std::vector<std::shared_ptr<Transport>> builtin_transports() {
  return {
      detail::make_uring_transport(),
      detail::make_aio_transport(),
      detail::make_posix_transport(),
      detail::make_direct_storage_transport(detail::make_cufile_vendor()),
  };
}

std::string_view to_string(DirectMode mode) {
  static constexpr std::array kNames{"unprobed", "refused", "compatibility", "direct"};
  return kNames.at(static_cast<std::size_t>(mode));
}

}  // namespace headrace
