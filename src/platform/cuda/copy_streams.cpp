#include "platform/cuda/copy_streams.hpp"

#include <algorithm>
#include <utility>

#include "base/align.hpp"
#include "base/clock.hpp"
#include "headrace/size.hpp"
#include "platform/cuda/copy_kernel.hpp"
#include "platform/rows.hpp"

namespace headrace::detail {
namespace {

constexpr std::size_t kMaxTiles = kMaxCopyPieces + kMaxChunkBytes / kTileBytes;

/// From this size on, the copy engine crosses PCIe and the kernel only scatters or gathers within
/// the GPU. That holds the GPU's cores for far less time than a kernel that waits on the link.
constexpr std::size_t kMinLandingBytes = 256 * kKiB;

/// The least that is worth a command of its own to the copy engine.
constexpr std::size_t kMinCommandBytes = 256 * kKiB;

/// The copy engine pauses between rows, so with 4 KiB it reaches two thirds of the link. Below
/// this, the kernel is faster while the GPU has cores to spare.
constexpr std::size_t kFullRateRowBytes = 32 * kKiB;

constexpr std::chrono::milliseconds kQueryInterval(10);

}  // namespace

class CopyStreams::ChunkCopier final : public Copier {
 public:
  ChunkCopier(CopyStreams& streams, std::byte* chunk) : streams_(streams), chunk_(chunk) {
    void* shared = nullptr;
    check_cuda(cudaHostAlloc(&shared, sizeof(Shared), cudaHostAllocMapped),
               "allocate pinned memory");
    shared_ = own(streams.context_, new (shared) Shared, cudaFreeHost);
    check_cuda(cudaHostGetDevicePointer(&mapped_chunk_, chunk, 0), "map pinned memory");
  }

  void start(Op op, std::span<const CopyPiece> pieces) override {
    const CudaContext::Scope scope(streams_.context_);
    Line& line = streams_.next_line(op);
    cudaStream_t stream = line.stream.get();
    try {
      if (!by_copy_engine(op, pieces, stream)) scatter(op, pieces, line);
      const CUresult status =
          CudaDriver::get()->stream_write_value(stream, address_of(&shared_->copies_done),
                                                ++copies_started_, CU_STREAM_WRITE_VALUE_DEFAULT);
      // The runtime's codes have the values of the driver's.
      check_cuda(static_cast<cudaError_t>(status), "mark the end of a copy");
    } catch (const Error&) {
      cudaStreamSynchronize(stream);
      throw;
    }
    stream_ = stream;
    next_query_ = time_after(kQueryInterval);
  }

  /// Asking the driver takes the lock that launches need, so many threads that poll an event slow
  /// the link down by a third. Only a failure has to be learned that way.
  bool finished() override {
    if (shared_->copies_done.load(std::memory_order_acquire) == copies_started_) return true;
    if (Clock::now() < next_query_) return false;
    next_query_ = time_after(kQueryInterval);
    const CudaContext::Scope scope(streams_.context_);
    const cudaError_t status = cudaStreamQuery(stream_);
    if (status != cudaErrorNotReady) check_cuda(status, "finish a copy");
    return false;
  }

 private:
  /// Pinned memory that the GPU reads and writes at the same address.
  struct Shared {
    alignas(128) std::atomic<std::uint32_t> copies_done = 0;
    alignas(128) std::array<Tile, kMaxTiles> tiles;
  };

  cudaError_t dma(Op op, const Rows& rows, cudaStream_t stream) const {
    const std::size_t length = rows.first.length;
    std::pair to(rows.first.memory, rows.pitch);
    std::pair from(chunk_ + rows.first.chunk_offset, length);
    if (op == Op::write) std::swap(to, from);
    return rows.count == 1
               ? cudaMemcpyAsync(to.first, from.first, length, cudaMemcpyDefault, stream)
               : cudaMemcpy2DAsync(to.first, to.second, from.first, from.second, length, rows.count,
                                   cudaMemcpyDefault, stream);
  }

  /// The copy engine needs none of the GPU's cores, so it neither slows the application's kernels
  /// nor waits for them. False if the kernel has to do it, which may repeat some of the copy.
  bool by_copy_engine(Op op, std::span<const CopyPiece> pieces, cudaStream_t stream) const {
    const std::size_t extent = pieces.back().chunk_offset + pieces.back().length;
    const std::vector<Rows> groups =
        as_rows(pieces, std::max<std::size_t>(extent / kMinCommandBytes, 1));
    const auto is_slow = [](const Rows& rows) {
      return rows.count > 1 && rows.first.length < kFullRateRowBytes;
    };
    if (std::ranges::any_of(groups, is_slow) && !streams_.crowding_.crowded()) return false;
    for (const Rows& rows : groups) {
      const cudaError_t status = dma(op, rows, stream);
      // One command cannot span two allocations, though they may be neighbours.
      if (status == cudaErrorInvalidValue) {
        cudaGetLastError();
        return false;
      }
      check_cuda(status, "start a copy");
    }
    return !groups.empty();
  }

  void scatter(Op op, std::span<const CopyPiece> pieces, Line& line) const {
    TileCopy copy{shared_->tiles.data(), static_cast<unsigned char*>(mapped_chunk_), 0,
                  op == Op::write};
    std::size_t bytes = 0;
    for (const CopyPiece& piece : pieces) {
      for (std::uint32_t at = 0; at < piece.length; at += kTileBytes) {
        shared_->tiles[copy.count++] = {reinterpret_cast<unsigned char*>(piece.memory + at),
                                        piece.chunk_offset + at,
                                        std::min(piece.length - at, kTileBytes)};
      }
      bytes += piece.length;
    }
    cudaStream_t stream = line.stream.get();
    const std::size_t extent = pieces.back().chunk_offset + pieces.back().length;
    // The gaps between the pieces of a write hold sectors that are being patched.
    if (bytes < kMinLandingBytes || (op == Op::write && bytes != extent)) {
      return check_cuda(launch_tile_copy(copy, stream), "launch the copy kernel");
    }

    copy.chunk = reinterpret_cast<unsigned char*>(line.landing);
    const std::lock_guard lock(line.landing_mutex);
    const Rows whole{{line.landing, 0, static_cast<std::uint32_t>(extent)}};
    if (op == Op::read) check_cuda(dma(op, whole, stream), "start a copy");
    check_cuda(launch_tile_copy(copy, stream), "launch the copy kernel");
    if (op == Op::write) check_cuda(dma(op, whole, stream), "start a copy");
  }

  CopyStreams& streams_;
  std::byte* chunk_;
  void* mapped_chunk_ = nullptr;
  std::shared_ptr<Shared> shared_;
  std::uint32_t copies_started_ = 0;
  cudaStream_t stream_ = nullptr;
  Clock::time_point next_query_;
};

CopyStreams::CopyStreams(const CudaContext& context)
    : context_(context), landing_memory_(allocate_on_gpu(context, 2 * kLines * kMaxChunkBytes)) {
  check_cuda(load_tile_copy(), "load the copy kernel");
  int lowest = 0;
  int highest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "ask for stream priorities");
  std::byte* landing = landing_memory_.get();
  for (auto& direction : lines_) {
    for (Line& line : direction) {
      cudaStream_t stream = nullptr;
      check_cuda(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest),
                 "make a stream");
      line.stream = own(context, stream, cudaStreamDestroy);
      line.landing = std::exchange(landing, landing + kMaxChunkBytes);
    }
  }
}

std::unique_ptr<Copier> CopyStreams::make_copier(std::span<std::byte> chunk) {
  const CudaContext::Scope scope(context_);
  return std::make_unique<ChunkCopier>(*this, chunk.data());
}

void CopyStreams::order_after_reads(cudaStream_t stream) {
  const CudaContext::Scope scope(context_);
  const CudaEvent event(context_);
  for (const Line& line : lines_[static_cast<std::size_t>(Op::read)]) {
    check_cuda(cudaEventRecord(event.get(), line.stream.get()), "record an event");
    check_cuda(cudaStreamWaitEvent(stream, event.get()), "order the stream");
  }
}

}  // namespace headrace::detail
