#include <chrono>
#include <cstddef>

namespace headrace::test {
namespace {

__global__ void slow_add(unsigned char* memory, std::size_t size, int amount, unsigned delay_ms) {
  for (unsigned slept = 0; slept < 10 * delay_ms; ++slept) __nanosleep(100'000);
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size;
       i += gridDim.x * blockDim.x) {
    memory[i] += amount;
  }
}

}  // namespace

void load_kernels() {
  cudaFuncAttributes attributes{};
  cudaFuncGetAttributes(&attributes, slow_add);
}

void launch_slow_add(std::byte* memory, std::size_t size, int amount,
                     std::chrono::milliseconds delay, cudaStream_t stream) {
  slow_add<<<32, 256, 0, stream>>>(reinterpret_cast<unsigned char*>(memory), size, amount,
                                   static_cast<unsigned>(delay.count()));
}

}  // namespace headrace::test
