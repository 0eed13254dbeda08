#pragma once

#include <memory>

#include "headrace/platform.hpp"
#include "platform/cuda/driver.hpp"

// Owners for what CUDA hands out. Making one needs a `CudaContext::Scope`; destroying one does not.

namespace headrace::detail {

/// Takes over `handle`, and gives it to `release` in the end.
template <class T, class Release>
std::shared_ptr<T> own(const CudaContext& context, T* handle, Release release) {
  return {handle, [context, release](T* owned) { context.clean_up([&] { release(owned); }); }};
}

inline std::shared_ptr<std::byte> allocate_on_gpu(const CudaContext& context, std::size_t size) {
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, size), "allocate GPU memory");
  return own(context, static_cast<std::byte*>(memory), cudaFree);
}

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(const CudaContext& context) : context_(context) {
    cudaEvent_t event = nullptr;
    check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
    event_ = own(context, event, cudaEventDestroy);
  }

  cudaEvent_t get() const { return event_.get(); }

  bool finished() override {
    const CudaContext::Scope scope(context_);
    const cudaError_t status = cudaEventQuery(get());
    if (status == cudaErrorNotReady) return false;
    check_cuda(status, "finish work on the GPU");
    return true;
  }

 private:
  CudaContext context_;
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace headrace::detail
