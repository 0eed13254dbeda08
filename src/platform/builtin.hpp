#pragma once

#include <memory>
#include <vector>

#include "headrace/platform.hpp"

namespace headrace::detail {

/// The accelerator platforms in this build. Making them starts no vendor's runtime.
std::vector<std::shared_ptr<Platform>> builtin_platforms();

/// What to say of CUDA when it is not among them.
Obstacle built_without_cuda();

}  // namespace headrace::detail
