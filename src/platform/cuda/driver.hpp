#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <exception>
#include <string_view>

#include "base/exit_guard.hpp"

namespace headrace::detail {

/// The few driver calls that the CUDA runtime lacks, or offers only at the price of starting CUDA
/// or making a context. They are found at run time, so the build runs without a driver.
struct CudaDriver {
  /// Null if there is no driver.
  static const CudaDriver* get();

  decltype(&cuPointerGetAttributes) pointer_get_attributes;
  decltype(&cuDeviceGet) device_get;
  decltype(&cuDevicePrimaryCtxRetain) primary_context_retain;
  decltype(&cuCtxPushCurrent) context_push;
  decltype(&cuCtxPopCurrent) context_pop;
  decltype(&cuCtxGetDevice) context_get_device;
  decltype(&cuStreamGetCtx) stream_get_context;
  decltype(&cuStreamWriteValue32) stream_write_value;
};

/// Throws `Error` unless `status` is success.
void check_cuda(cudaError_t status, std::string_view action);

/// One GPU's primary context, which is the one that the CUDA runtime and PyTorch use.
class CudaContext {
 public:
  /// Throws `Error` if there is no such GPU. The context is never released: that would free all of
  /// the GPU's memory if the application has not retained it yet.
  explicit CudaContext(int device);

  /// Makes the context current for a while, and leaves the thread as it found it.
  class Scope {
   public:
    /// Throws `canceled` once the process is exiting.
    explicit Scope(const CudaContext& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    ExitGuard guard_;
    /// In any other mode, querying an event would spoil a graph that the application is capturing.
    cudaStreamCaptureMode capture_mode_ = cudaStreamCaptureModeRelaxed;
  };

  /// For destructors: runs `release` in the context, unless the process is exiting.
  template <class Release>
  void clean_up(Release release) const noexcept {
    try {
      const Scope scope(*this);
      release();
    } catch (const std::exception&) {
      // The driver frees everything at exit.
    }
  }

 private:
  CUcontext context_ = nullptr;
};

}  // namespace headrace::detail
