#include "platform/cuda/cuda_platform.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>

#include "base/align.hpp"
#include "headrace/size.hpp"
#include "platform/cuda/cuda_device.hpp"
#include "platform/cuda/driver.hpp"

namespace headrace::detail {
namespace {

/// The driver reserves addresses for GPU memory in aligned blocks of this size, so one that holds a
/// host address holds no GPU memory.
constexpr std::uintptr_t kReservationBytes = 2 * kMiB;

class CudaPlatform final : public Platform {
 public:
  std::string_view name() const override { return "cuda"; }

  std::optional<Obstacle> probe() override {
    if (driver_ == nullptr) {
      return Obstacle{"the NVIDIA driver's libcuda.so.1 was not found",
                      "if there is a GPU, install its driver or pass it into the container"};
    }
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess) return std::nullopt;
    return Obstacle{cudaGetErrorString(status),
                    fmt::format("check nvidia-smi and CUDA_VISIBLE_DEVICES; this build needs a "
                                "driver for CUDA {} or newer",
                                CUDART_VERSION / 1000)};
  }

  std::string describe() override {
    int count = 0;
    check_cuda(cudaGetDeviceCount(&count), "count the GPUs");
    std::string text;
    for (int number = 0; number < count; ++number) {
      cudaDeviceProp gpu{};
      check_cuda(cudaGetDeviceProperties(&gpu, number), "describe the GPU");
      text += fmt::format("{}cuda:{} is an {} with {}", number > 0 ? "; " : "", number, gpu.name,
                          format_size(gpu.totalGlobalMem));
    }
    return text;
  }

  MemoryRange locate(const void* address) override {
    unsigned type = 0;
    unsigned managed = 0;
    int device = -1;
    CUdeviceptr begin = 0;
    std::size_t size = 0;
    std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                             CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                             CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                             CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, attributes.size()> values = {&type, &managed, &device, &begin, &size};
    const std::uintptr_t at = address_of(address);
    // It succeeds for any address once CUDA has started. Before that, there is no GPU memory.
    if (driver_ == nullptr || driver_->pointer_get_attributes(attributes.size(), attributes.data(),
                                                              values.data(), at) != CUDA_SUCCESS) {
      return {0, std::numeric_limits<std::uintptr_t>::max()};
    }
    if (type == CU_MEMORYTYPE_DEVICE || managed != 0) return {begin, begin + size, device};
    return {align_down(at, kReservationBytes), at | (kReservationBytes - 1)};
  }

  int device_of(Stream stream) override {
    CUcontext context = nullptr;
    if (driver_ == nullptr ||
        driver_->stream_get_context(static_cast<CUstream>(stream.handle), &context) !=
            CUDA_SUCCESS ||
        driver_->context_push(context) != CUDA_SUCCESS) {
      return -1;
    }
    CUdevice device = -1;
    driver_->context_get_device(&device);
    driver_->context_pop(&context);
    return device;
  }

  std::shared_ptr<Device> open_device(int number) override { return make_cuda_device(number); }

 private:
  const CudaDriver* driver_ = CudaDriver::get();
};

}  // namespace

std::shared_ptr<Platform> make_cuda_platform() { return std::make_shared<CudaPlatform>(); }

}  // namespace headrace::detail
