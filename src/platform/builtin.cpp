#include "platform/builtin.hpp"

#ifdef HEADRACE_HAS_CUDA
#include "platform/cuda/cuda_platform.hpp"
#endif

namespace headrace::detail {

std::vector<std::shared_ptr<Platform>> builtin_platforms() {
  return {
#ifdef HEADRACE_HAS_CUDA
      make_cuda_platform(),
#endif
  };
}

Obstacle built_without_cuda() {
  return {"this build has no CUDA support", "install the CUDA toolkit and build Headrace again"};
}

}  // namespace headrace::detail
