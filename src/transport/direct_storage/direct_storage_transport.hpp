#pragma once

#include <memory>

#include "transport/direct_storage/vendor.hpp"

namespace headrace::detail {

/// A transport on a vendor's library for moving data between storage and its accelerators.
std::shared_ptr<Transport> make_direct_storage_transport(std::shared_ptr<Vendor> vendor);

}  // namespace headrace::detail
