#pragma once

#include <memory>

#include "headrace/platform.hpp"
#include "runtime/copy_workers.hpp"
#include "staging/chunk_pool.hpp"

namespace headrace::detail {

/// What an engine keeps for one kind of memory: the host's, or one accelerator's.
struct Domain {
  Domain(Platform* owner, std::shared_ptr<Device> opened, StagingBudget& budget, unsigned threads,
         ChunkPool::SlabListener on_new_slab)
      : platform(owner),
        is_host(owner == nullptr),
        chunk_bytes(budget.chunk_bytes()),
        device(std::move(opened)),
        pool(*device, budget, std::move(on_new_slab)),
        workers(threads, device->numa_node()) {}

  Platform* const platform;
  const bool is_host;
  const std::size_t chunk_bytes;
  const std::shared_ptr<Device> device;
  ChunkPool pool;
  CopyWorkers workers;
};

}  // namespace headrace::detail
