#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace headrace::detail {

/// The most that one warp copies.
inline constexpr std::uint32_t kTileBytes = 4096;

/// Bytes that stand both in the caller's GPU memory and in a chunk.
struct alignas(16) Tile {
  unsigned char* memory;
  std::uint32_t chunk_offset;
  std::uint32_t length;
};

struct TileCopy {
  /// Both must be readable by the GPU: its own memory, or mapped host memory.
  const Tile* tiles;
  unsigned char* chunk;
  std::uint32_t count;
  bool into_chunk;
};

/// Enqueues one kernel that copies all the tiles, at any alignment.
cudaError_t launch_tile_copy(const TileCopy& copy, cudaStream_t stream);

/// Loads the kernel into the current context, which would otherwise happen at the first launch and
/// wait there for every kernel that is running.
cudaError_t load_tile_copy();

/// A kernel that only holds the GPU's cores for a moment. Loading it gives the blocks that fill
/// them.
cudaError_t load_probe(unsigned& blocks);
cudaError_t launch_probe(unsigned blocks, cudaStream_t stream);

}  // namespace headrace::detail
