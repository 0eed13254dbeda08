#pragma once

#include <memory>

#include "headrace/platform.hpp"
#include "runtime/copy_workers.hpp"
#include "staging/chunk_pool.hpp"

namespace headrace::detail {

/// What an engine keeps for one kind of memory: the host's, or one accelerator's.
struct Domain {
  Domain(Platform* owner, std::shared_ptr<Device> opened, StagingBudget& shared, unsigned threads,
         ChunkPool::SlabListener on_new_slab)
      : platform(owner),
        is_host(owner == nullptr),
        budget(shared),
        device(std::move(opened)),
        pool(*device, shared, std::move(on_new_slab)),
        workers(threads, device->numa_node()) {}

  Platform* const platform;
  const bool is_host;
  const StagingBudget& budget;
  const std::shared_ptr<Device> device;
  ChunkPool pool;
  CopyWorkers workers;
};

}  // namespace headrace::detail
