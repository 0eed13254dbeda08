#include "platform/cuda/crowding.hpp"

#include <bit>

#include "base/align.hpp"
#include "platform/cuda/copy_kernel.hpp"

namespace headrace::detail {
namespace {

constexpr std::chrono::microseconds kInterval(1000);
/// On an idle GPU whose link is full, about one probe in a hundred takes longer.
constexpr std::chrono::microseconds kPatience(25);
/// Of the last eight. One may be chance, and under load some slip in between two kernels.
constexpr int kWaitsIfCrowded = 2;

}  // namespace

Crowding::Crowding(const CudaContext& context) {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  stream_ = own(context, stream, cudaStreamDestroy);
  void* word = nullptr;
  check_cuda(cudaHostAlloc(&word, sizeof *ended_, cudaHostAllocMapped), "allocate pinned memory");
  ended_ = own(context, new (word) std::atomic<std::uint32_t>(0), cudaFreeHost);
  check_cuda(load_probe(blocks_), "load the probe kernel");
}

bool Crowding::crowded() {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) look();
  return std::popcount(waits_.load(std::memory_order_relaxed)) >= kWaitsIfCrowded;
}

void Crowding::look() {
  const Duration age = Clock::now() - launched_at_;
  const bool ended = ended_->load(std::memory_order_acquire) == launched_;
  if (!judged_ && (ended || age > kPatience)) {
    judged_ = true;
    // One that is first seen long after its launch may have ended at any time.
    if (!ended || age <= 3 * kPatience)
      waits_ = static_cast<std::uint8_t>(waits_ << 1 | (ended ? 0 : 1));
  }
  if (!ended || age < kInterval) return;
  check_cuda(launch_probe(blocks_, stream_.get()), "launch the probe kernel");
  const CUresult status = CudaDriver::get()->stream_write_value(
      stream_.get(), address_of(ended_.get()), ++launched_, CU_STREAM_WRITE_VALUE_DEFAULT);
  check_cuda(static_cast<cudaError_t>(status), "mark the end of a probe");
  launched_at_ = Clock::now();
  judged_ = false;
}

}  // namespace headrace::detail
