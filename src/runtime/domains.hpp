#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "headrace/engine.hpp"
#include "runtime/domain.hpp"

namespace headrace::detail {

/// A range of addresses, and whose they are.
struct OwnedRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  Domain* domain = nullptr;
};

/// An engine's kinds of memory. An accelerator's is made when it is first met. Any thread may call.
class Domains {
 public:
  Domains(const EngineOptions& options, ChunkPool::SlabListener on_new_slab);

  Domain& host() { return host_; }

  /// The range around `address`. This asks the vendors' libraries, so cache the answer.
  OwnedRange locate(const void* address);

  /// The accelerator that `stream` belongs to, or null.
  Domain* of_stream(Stream stream);

  /// Stops the workers, and then frees the staging memory. Nothing may be in flight.
  void stop_workers();
  void free_pools();

 private:
  Domain& get(Platform& platform, int number);

  std::vector<std::shared_ptr<Platform>> platforms_;
  StagingBudget budget_;
  unsigned threads_;
  ChunkPool::SlabListener on_new_slab_;
  Domain host_;

  std::mutex mutex_;
  std::map<std::pair<Platform*, int>, Domain> accelerators_;
};

}  // namespace headrace::detail
