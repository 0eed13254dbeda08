#include "platform/cuda/driver.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <thread>

#include "base/clock.hpp"
#include "base/fork.hpp"
#include "headrace/error.hpp"

namespace headrace::detail {
namespace {

std::atomic<bool> exiting = false;
std::atomic<int> calls_in_progress = 0;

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

/// Exit handlers run in reverse, so one that is added after CUDA has started runs before CUDA's.
void hold_off_teardown() {
  static const ProcessMark process;
  std::atexit([] {
    exiting = true;
    // Not for ever: a call may be stuck behind a kernel that never ends.
    const Clock::time_point until = time_after(std::chrono::seconds(2));
    while (calls_in_progress > 0 && !process.forked() && Clock::now() < until) {
      std::this_thread::yield();
    }
  });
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
  std::call_once(once, hold_off_teardown);
}

CudaContext::Scope::Scope(const CudaContext& context) {
  ++calls_in_progress;
  if (!exiting && CudaDriver::get()->context_push(context.context_) == CUDA_SUCCESS) {
    cudaThreadExchangeStreamCaptureMode(&capture_mode_);
    return;
  }
  --calls_in_progress;
  throw exiting ? Error(Code::canceled, "cuda: the process is exiting")
                : Error(Code::io, "cuda: the GPU's context cannot be used any more");
}

CudaContext::Scope::~Scope() {
  cudaThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext ours = nullptr;
  CudaDriver::get()->context_pop(&ours);
  --calls_in_progress;
}

}  // namespace headrace::detail
