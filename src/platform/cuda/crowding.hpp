#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "base/clock.hpp"
#include "platform/cuda/handles.hpp"

namespace headrace::detail {

/// Tells whether the application's kernels fill the GPU, which no call of CUDA does. Now and then
/// it launches a kernel that wants every core for two microseconds, and sees whether that has to
/// wait. The answer only picks the better way to copy, so it may be wrong. Any thread may call it.
class Crowding {
 public:
  /// Both need a scope of `context`.
  explicit Crowding(const CudaContext& context);
  bool crowded();

 private:
  void look();

  std::shared_ptr<CUstream_st> stream_;
  /// In pinned memory: the number of the last probe that has ended.
  std::shared_ptr<std::atomic<std::uint32_t>> ended_;
  unsigned blocks_ = 0;
  /// A bit for each of the latest probes, set if it waited.
  std::atomic<std::uint8_t> waits_ = 0;

  std::mutex mutex_;
  std::uint32_t launched_ = 0;
  Clock::time_point launched_at_;
  bool judged_ = true;
};

}  // namespace headrace::detail
