#pragma once

#include <memory>

#include "headrace/platform.hpp"

namespace headrace::detail {

/// NVIDIA GPUs. It works, and finds no memory of its own, on a machine without a driver.
std::shared_ptr<Platform> make_cuda_platform();

}  // namespace headrace::detail
