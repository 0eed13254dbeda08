#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/wait_list.hpp"
#include "headrace/platform.hpp"

namespace headrace::detail {

/// The staging memory that all of an engine's pools share.
class StagingBudget {
 public:
  /// Throws `invalid_argument` if `bytes` is too small to work with.
  explicit StagingBudget(std::uint64_t bytes);

  std::size_t chunk_bytes() const { return chunk_bytes_; }
  std::size_t chunk_count() const { return chunk_count_; }
  /// Pools grow by this much at a time.
  std::size_t slab_bytes() const { return slab_bytes_; }

  /// Takes a slab's worth. A pool's first is never refused: an eighth of the budget is kept for
  /// those, which by default is enough for eight more pools.
  bool take_slab(bool first);
  void return_slab();
  /// How many more chunks the pools can make.
  std::size_t chunks_left() const;

 private:
  std::size_t chunk_bytes_;
  std::size_t chunk_count_;
  std::size_t slab_bytes_;
  std::atomic<std::int64_t> slabs_left_;
};

class ChunkPool;

/// Pinned memory, and the means to copy between it and one device.
struct Chunk {
  ChunkPool* pool;
  std::byte* data;
  std::unique_ptr<Copier> copier;
  /// Of the work that has it.
  Priority priority = Priority::normal;
  /// The count of the storage queue that has it, if one does.
  std::size_t* share = nullptr;
};

struct ReturnChunk {
  void operator()(Chunk* chunk) const;
};

using ChunkLease = std::unique_ptr<Chunk, ReturnChunk>;

/// The chunks of one device. Pinning is slow, so it starts empty, grows on demand, and keeps what
/// it has. Any thread may call it.
class ChunkPool {
 public:
  using SlabListener = std::function<void(std::span<std::byte>)>;

  ChunkPool(Device& device, StagingBudget& budget, SlabListener on_new_slab)
      : device_(device), budget_(budget), on_new_slab_(std::move(on_new_slab)) {}

  /// Null if every chunk is in use or kept for more urgent work; `waiter` is then poked when one
  /// returns. Throws only if the pool cannot get its first slab.
  ///
  /// A storage `queue` also waits while it has as many chunks of that priority as are left. So
  /// however many lanes feed them, devices that stall leave some to the others.
  ChunkLease try_acquire(Waiter& waiter, Priority priority, std::optional<std::uint64_t> queue);

  /// Frees all memory. No chunk may be out.
  void clear();

 private:
  friend ReturnChunk;

  struct Slab {
    std::shared_ptr<std::byte> memory;
    std::shared_ptr<void> pin;
    std::vector<Chunk> chunks;
  };

  bool is_kept_from(std::size_t level, std::size_t share) const;
  void grow(std::unique_lock<std::mutex>& lock);
  Slab make_slab();
  void release(Chunk* chunk);

  Device& device_;
  StagingBudget& budget_;
  SlabListener on_new_slab_;

  std::mutex mutex_;
  WaitList waiters_;
  std::vector<Slab> slabs_;
  /// A stack, because the chunk that was used last is the likeliest to be in a CPU's cache.
  std::vector<Chunk*> free_;
  /// For each priority: the chunks that it has, and whether it waits with none.
  std::array<std::size_t, 3> held_{};
  std::array<bool, 3> starving_{};
  /// The chunks that each storage queue has at each priority.
  std::map<std::pair<std::uint64_t, Priority>, std::size_t> shares_;
  bool growing_ = false;
  bool can_grow_ = true;
};

}  // namespace headrace::detail
