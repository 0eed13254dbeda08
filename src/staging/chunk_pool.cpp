#include "staging/chunk_pool.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/pages.hpp"
#include "headrace/size.hpp"

namespace headrace::detail {
namespace {

constexpr std::uint64_t kMinStagingBytes = kMiB;
/// No less than the largest sector or page.
constexpr std::uint64_t kMinChunkBytes = 64 * kKiB;

}  // namespace

StagingBudget::StagingBudget(std::uint64_t bytes)
    : chunk_bytes_(
          std::clamp<std::uint64_t>(std::bit_floor(bytes / 32), kMinChunkBytes, kMaxChunkBytes)),
      chunk_count_(bytes / chunk_bytes_),
      slab_bytes_(
          std::clamp<std::uint64_t>(std::bit_floor(bytes / 64), chunk_bytes_, 2 * kHugePageBytes)),
      slabs_left_(static_cast<std::int64_t>((bytes - bytes / 8) / slab_bytes_)) {
  if (bytes < kMinStagingBytes) {
    throw Error(Code::invalid_argument,
                fmt::format("staging memory of {} is too little: give at least {}",
                            format_size(bytes), format_size(kMinStagingBytes)));
  }
}

bool StagingBudget::take_slab(bool first) {
  if (slabs_left_.fetch_sub(1) > 0 || first) return true;
  return_slab();
  return false;
}

void StagingBudget::return_slab() { slabs_left_.fetch_add(1); }

std::size_t StagingBudget::chunks_left() const {
  return std::max<std::int64_t>(slabs_left_, 0) * (slab_bytes_ / chunk_bytes_);
}

void ReturnChunk::operator()(Chunk* chunk) const { chunk->pool->release(chunk); }

ChunkLease ChunkPool::try_acquire(Waiter& waiter, Priority priority,
                                  std::optional<std::uint64_t> queue) {
  const auto level = static_cast<std::size_t>(priority);
  std::unique_lock lock(mutex_);
  std::size_t* const share = queue ? &shares_[{*queue, priority}] : nullptr;
  const bool kept = is_kept_from(level, share != nullptr ? *share : 0);
  if (!kept && free_.empty() && can_grow_ && !growing_ && budget_.take_slab(slabs_.empty()))
    grow(lock);
  if (kept || free_.empty()) {
    starving_[level] = held_[level] == 0;
    waiters_.add(waiter);
    return nullptr;
  }
  ChunkLease chunk(free_.back());
  free_.pop_back();
  chunk->priority = priority;
  chunk->share = share;
  if (share != nullptr) ++*share;
  ++held_[level];
  starving_[level] = false;
  return chunk;
}

/// Normal work leaves a sixteenth of the pool, and low an eighth. But each may always have one
/// chunk, and the others leave it one.
bool ChunkPool::is_kept_from(std::size_t level, std::size_t share) const {
  if (held_[level] == 0) return false;
  const std::size_t left = free_.size() + (can_grow_ ? budget_.chunks_left() : 0);
  const std::size_t all = left + held_[0] + held_[1] + held_[2];
  const auto starving = static_cast<std::size_t>(std::ranges::count(starving_, true));
  return left <= std::max({all * level / 16, starving, share});
}

void ChunkPool::clear() {
  const std::lock_guard lock(mutex_);
  free_.clear();
  slabs_.clear();
}

void ChunkPool::grow(std::unique_lock<std::mutex>& lock) {
  growing_ = true;
  lock.unlock();
  Slab slab;
  std::exception_ptr failure;
  try {
    slab = make_slab();
  } catch (const Error&) {
    failure = std::current_exception();
  }
  lock.lock();
  growing_ = false;
  waiters_.poke_all();
  if (failure) {
    budget_.return_slab();
    if (slabs_.empty()) std::rethrow_exception(failure);
    can_grow_ = false;  // The chunks that exist will do, only more slowly.
    return;
  }
  for (Chunk& chunk : slab.chunks) free_.push_back(&chunk);
  slabs_.push_back(std::move(slab));
}

ChunkPool::Slab ChunkPool::make_slab() {
  Slab slab;
  slab.memory = map_pages(budget_.slab_bytes(), device_.numa_node());
  const std::span memory(slab.memory.get(), budget_.slab_bytes());
  slab.pin = device_.pin(memory);
  for (std::size_t at = 0; at < memory.size(); at += budget_.chunk_bytes()) {
    const std::span chunk = memory.subspan(at, budget_.chunk_bytes());
    slab.chunks.push_back({this, chunk.data(), device_.make_copier(chunk)});
  }
  on_new_slab_(memory);
  return slab;
}

void ChunkPool::release(Chunk* chunk) {
  const std::lock_guard lock(mutex_);
  free_.push_back(chunk);
  if (chunk->share != nullptr) --*chunk->share;
  --held_[static_cast<std::size_t>(chunk->priority)];
  waiters_.poke_all();
}

}  // namespace headrace::detail
