#pragma once

#include <memory>

#include "transport/direct_storage/vendor.hpp"

namespace headrace::detail {

/// NVIDIA's GPUDirect Storage. Making one loads nothing.
std::shared_ptr<Vendor> make_cufile_vendor();

}  // namespace headrace::detail
