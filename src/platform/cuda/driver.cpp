#include "platform/cuda/driver.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <mutex>
#include <optional>

#include "headrace/error.hpp"

namespace headrace::detail {
namespace {

template <class Function>
bool find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, name));
  return function != nullptr;
}

std::optional<CudaDriver> load_driver() {
  void* library = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  CudaDriver driver{};
  const bool complete = library != nullptr &&
                        find(library, "cuPointerGetAttributes", driver.pointer_get_attributes) &&
                        find(library, "cuDeviceGet", driver.device_get) &&
                        find(library, "cuDevicePrimaryCtxRetain", driver.primary_context_retain) &&
                        find(library, "cuCtxPushCurrent_v2", driver.context_push) &&
                        find(library, "cuCtxPopCurrent_v2", driver.context_pop) &&
                        find(library, "cuCtxGetDevice", driver.context_get_device) &&
                        find(library, "cuStreamGetCtx", driver.stream_get_context) &&
                        find(library, "cuStreamWriteValue32_v2", driver.stream_write_value);
  return complete ? std::optional(driver) : std::nullopt;
}

}  // namespace

const CudaDriver* CudaDriver::get() {
  static const std::optional<CudaDriver> driver = load_driver();
  return driver ? &*driver : nullptr;
}

void check_cuda(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // The application may share this runtime, and must not find our error in it.
  throw Error(status == cudaErrorMemoryAllocation ? Code::no_space : Code::io,
              fmt::format("cuda: cannot {}: {}", action, cudaGetErrorString(status)));
}

CudaContext::CudaContext(int device) {
  int count = 0;
  check_cuda(cudaGetDeviceCount(&count), "count the GPUs");
  CUdevice handle = 0;
  if (CudaDriver::get()->device_get(&handle, device) != CUDA_SUCCESS) {
    throw Error(Code::unsupported,
                fmt::format("there is no cuda:{}; this process sees {} GPUs", device, count));
  }
  const CUresult status = CudaDriver::get()->primary_context_retain(&context_, handle);
  if (status != CUDA_SUCCESS) {
    throw Error(Code::io, fmt::format("cuda:{}: cannot get a context: driver error {}", device,
                                      static_cast<int>(status)));
  }
  static std::once_flag once;
  std::call_once(once, ExitGuard::install);
}

CudaContext::Scope::Scope(const CudaContext& context) {
  if (!guard_) throw Error(Code::canceled, "cuda: the process is exiting");
  if (CudaDriver::get()->context_push(context.context_) != CUDA_SUCCESS) {
    throw Error(Code::io, "cuda: the GPU's context cannot be used any more");
  }
  cudaThreadExchangeStreamCaptureMode(&capture_mode_);
}

CudaContext::Scope::~Scope() {
  cudaThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext ours = nullptr;
  CudaDriver::get()->context_pop(&ours);
}

}  // namespace headrace::detail
