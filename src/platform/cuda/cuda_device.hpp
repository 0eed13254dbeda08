#pragma once

#include <memory>

#include "headrace/platform.hpp"

namespace headrace::detail {

/// Makes the GPU's streams and loads the copy kernel. Throws `Error` if there is no such GPU.
std::shared_ptr<Device> make_cuda_device(int number);

}  // namespace headrace::detail
