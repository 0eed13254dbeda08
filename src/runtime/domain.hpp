#pragma once

#include <memory>

#include "headrace/platform.hpp"
#include "runtime/copy_workers.hpp"
#include "staging/chunk_pool.hpp"

namespace headrace::detail {

/// What an engine keeps for one kind of memory: the host's, or one accelerator's.
struct Domain {
  Domain(Platform* owner, int device_number, std::shared_ptr<Device> opened, StagingBudget& shared,
         unsigned threads, ChunkPool::SlabListener on_new_slab)
      : platform(owner),
        is_host(owner == nullptr),
        number(device_number),
        budget(shared),
        device(std::move(opened)),
        pool(*device, shared, std::move(on_new_slab)),
        workers(threads, device->numa_node()) {}

  std::string_view name() const { return is_host ? "host" : platform->name(); }

  Platform* const platform;
  const bool is_host;
  /// Of the accelerator, or -1.
  const int number;
  const StagingBudget& budget;
  const std::shared_ptr<Device> device;
  ChunkPool pool;
  CopyWorkers workers;
};

}  // namespace headrace::detail
