#include <algorithm>

#include "platform/cuda/copy_kernel.hpp"

namespace headrace::detail {
namespace {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kWarpsPerBlock = 8;
constexpr unsigned kMaxBlocks = 64;
constexpr unsigned kWordBytes = sizeof(uint4);
constexpr unsigned kWordsPerLane = kTileBytes / kWordBytes / kWarpSize;

/// The 16 bytes that start `shift` bytes into the 32 of `low` and `high`.
__device__ uint4 shifted(uint4 low, uint4 high, unsigned shift) {
  if ((shift & 8) != 0) {
    low = {low.z, low.w, high.x, high.y};
    high = {high.z, high.w, 0, 0};
  }
  if ((shift & 4) != 0) {
    low = {low.y, low.z, low.w, high.x};
    high.x = high.y;
  }
  const unsigned bits = (shift & 3) * 8;
  return {__funnelshift_r(low.x, low.y, bits), __funnelshift_r(low.y, low.z, bits),
          __funnelshift_r(low.z, low.w, bits), __funnelshift_r(low.w, high.x, bits)};
}

/// All loads come before the first store, because over PCIe the rate is what is in flight.
template <bool kShifted>
__device__ void copy_words(uint4* to, const uint4* from, unsigned words, unsigned shift,
                           unsigned lane) {
  uint4 held[kWordsPerLane];
#pragma unroll
  for (unsigned i = 0; i < kWordsPerLane; ++i) {
    const unsigned word = i * kWarpSize + lane;
    if (word < words) held[i] = kShifted ? shifted(from[word], from[word + 1], shift) : from[word];
  }
#pragma unroll
  for (unsigned i = 0; i < kWordsPerLane; ++i) {
    const unsigned word = i * kWarpSize + lane;
    if (word < words) to[word] = held[i];
  }
}

/// Moves aligned 16-byte words, and the edges by the byte. It touches nothing outside either range.
__device__ void copy_tile(unsigned char* to, const unsigned char* from, unsigned length,
                          unsigned lane) {
  unsigned head = -reinterpret_cast<std::uintptr_t>(to) % kWordBytes;
  const unsigned shift = reinterpret_cast<std::uintptr_t>(from + head) % kWordBytes;
  // A shifted word is made of two loads, which reach before and after it.
  if (head < shift) head += kWordBytes;
  const unsigned margin = shift == 0 ? 0 : kWordBytes - shift;
  const unsigned words = length > head + margin ? (length - head - margin) / kWordBytes : 0;
  head = min(head, length);

  auto* to_words = reinterpret_cast<uint4*>(to + head);
  const auto* from_words = reinterpret_cast<const uint4*>(from + head - shift);
  if (shift == 0) {
    copy_words<false>(to_words, from_words, words, shift, lane);
  } else {
    copy_words<true>(to_words, from_words, words, shift, lane);
  }
  // Each edge is shorter than a warp.
  const unsigned tail = head + words * kWordBytes + lane;
  if (lane < head) to[lane] = from[lane];
  if (tail < length) to[tail] = from[tail];
}

__global__ void __launch_bounds__(kWarpsPerBlock* kWarpSize) copy_tiles(const TileCopy copy) {
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned first = blockIdx.x * kWarpsPerBlock + threadIdx.x / kWarpSize;
  for (unsigned index = first; index < copy.count; index += gridDim.x * kWarpsPerBlock) {
    const Tile tile = copy.tiles[index];
    unsigned char* staged = copy.chunk + tile.chunk_offset;
    copy_tile(copy.into_chunk ? staged : tile.memory, copy.into_chunk ? tile.memory : staged,
              tile.length, lane);
  }
}

constexpr unsigned kProbeThreads = 1024;

__global__ void __launch_bounds__(kProbeThreads) probe() {
  constexpr long long kCycles = 3000;
  for (const long long start = clock64(); clock64() - start < kCycles;) {
  }
}

}  // namespace

cudaError_t load_probe(unsigned& blocks) {
  int grid = 0;
  int threads = 0;
  const cudaError_t status = cudaOccupancyMaxPotentialBlockSize(&grid, &threads, probe);
  blocks = std::max(static_cast<unsigned>(grid * threads) / kProbeThreads, 1U);
  return status;
}

cudaError_t launch_probe(unsigned blocks, cudaStream_t stream) {
  return cudaLaunchKernel(reinterpret_cast<const void*>(probe), blocks, kProbeThreads, nullptr, 0,
                          stream);
}

cudaError_t launch_tile_copy(const TileCopy& copy, cudaStream_t stream) {
  const unsigned blocks = std::min((copy.count + kWarpsPerBlock - 1) / kWarpsPerBlock, kMaxBlocks);
  void* arguments[] = {const_cast<TileCopy*>(&copy)};
  // The template of CUDA 12.0 does not take a pointer to a function.
  return cudaLaunchKernel(reinterpret_cast<const void*>(copy_tiles), blocks,
                          kWarpsPerBlock * kWarpSize, arguments, 0, stream);
}

cudaError_t load_tile_copy() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, copy_tiles);
}

}  // namespace headrace::detail
