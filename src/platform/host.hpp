#pragma once

#include <memory>

#include "headrace/platform.hpp"

namespace headrace::detail {

/// Host memory as a device, so that bouncing unaligned data is the same pipeline as staging.
std::shared_ptr<Device> make_host_device();

}  // namespace headrace::detail
