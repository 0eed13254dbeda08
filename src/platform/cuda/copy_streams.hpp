#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

#include "headrace/platform.hpp"
#include "platform/cuda/crowding.hpp"
#include "platform/cuda/handles.hpp"

namespace headrace::detail {

/// The streams on which one GPU's chunks are copied. There are a few for each direction, so that
/// the gaps between the copies of one stream are filled by another.
class CopyStreams {
 public:
  /// Needs a scope of `context`.
  explicit CopyStreams(const CudaContext& context);

  /// The copier must not outlive this object.
  std::unique_ptr<Copier> make_copier(std::span<std::byte> chunk);

  void order_after_reads(cudaStream_t stream);

 private:
  class ChunkCopier;

  struct Line {
    std::shared_ptr<CUstream_st> stream;
    /// A chunk's worth of GPU memory. Its use takes two calls, which the mutex keeps together.
    std::byte* landing = nullptr;
    std::mutex landing_mutex;
  };

  static constexpr std::size_t kLines = 4;

  Line& next_line(Op op) { return lines_[static_cast<std::size_t>(op)][turn_++ % kLines]; }

  CudaContext context_;
  Crowding crowding_{context_};
  std::shared_ptr<std::byte> landing_memory_;
  std::array<std::array<Line, kLines>, 2> lines_;
  std::atomic<std::size_t> turn_ = 0;
};

}  // namespace headrace::detail
