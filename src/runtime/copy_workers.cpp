#include "runtime/copy_workers.hpp"

#include "base/blocking_io.hpp"
#include "base/threads.hpp"
#include "runtime/domain.hpp"
#include "runtime/failover.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/planner.hpp"
#include "runtime/runtime.hpp"
#include "runtime/scheduler.hpp"
#include "runtime/transfer.hpp"
#include "segment/page_cache.hpp"

namespace headrace::detail {
namespace {

void await_copy(Parcel& parcel) {
  while (!parcel.copy_ended()) {
    std::this_thread::sleep_for(poll_delay(parcel.copy_started()));
    std::this_thread::yield();
  }
}

void land(ParcelPtr parcel) {
  if (!parcel) return;
  await_copy(*parcel);
  parcel->finish();
}

void land_later(const std::shared_ptr<Parcel>& parcel) {
  if (parcel->copy_ended()) return parcel->finish();
  parcel->batch().runtime().streams().post([parcel] { land_later(parcel); },
                                           time_after(poll_delay(parcel->copy_started())));
}

/// Does all that is left of a parcel but to wait for its copy to the accelerator.
void move_bytes(Parcel& parcel) {
  if (parcel.batch().stopped()) parcel.fail(parcel.batch().stop_reason());
  if (parcel.op() == Op::write) {
    parcel.start_copy();
    await_copy(parcel);
  }
  const OpenSegment& segment = *parcel.job().segment;
  const int fd = parcel.op() == Op::read && parcel.instant
                     ? segment.page_cache()->readers().get(parcel.extents.size())
                     : segment.facts().buffered_fd;
  std::vector<iovec> memory;
  parcel.sending();
  for (Extent& extent : parcel.extents) {
    if (extent.error) continue;
    memory.clear();
    parcel.append_memory(extent, memory);
    Transfer transfer(parcel, extent, memory);
    do {
      move_blocking(transfer, fd);
    } while (transfer.resume());
  }
  parcel.served();
  retry_failures(parcel);
  if (parcel.op() == Op::read) parcel.start_copy();
}

}  // namespace

void CopyWorkers::post(ParcelPtr parcel, bool with_job) {
  const std::uint64_t parcels = with_job ? (parcel->job().bytes - 1) / parcel->bytes + 1 : 1;
  const auto wanted = static_cast<unsigned>(std::min<std::uint64_t>(parcels, limit_));

  std::unique_lock lock(mutex_);
  try {
    for (unsigned more = wanted - std::min(wanted, idle_); more > 0 && threads_.size() < limit_;
         --more) {
      threads_.push_back(start_thread(
          "headrace-copy", [this] { work(); }, numa_node_));
    }
  } catch (const Error& error) {
    if (threads_.empty()) {
      lock.unlock();
      parcel->batch().stop(error);
      parcel->fail(error);
      return parcel->finish();
    }
  }
  const bool starved = starved_[static_cast<std::size_t>(parcel->batch().priority())];
  queue_.push(std::move(parcel), with_job);
  if (starved) return queue_.drop_stopped();
  call(wanted, lock);
}

void CopyWorkers::poke() {
  std::unique_lock lock(mutex_);
  ++pokes_;
  if (std::exchange(starved_, {}).any()) call(limit_, lock);
}

void CopyWorkers::sweep() {
  const std::lock_guard lock(mutex_);
  queue_.drop_stopped();
}

void CopyWorkers::call(unsigned threads, std::unique_lock<std::mutex>& lock) {
  threads = std::min(threads, idle_);
  idle_ -= threads;
  calls_ += threads;
  lock.unlock();
  for (unsigned i = 0; i < threads; ++i) woken_.notify_one();
}

void CopyWorkers::run_here(ParcelPtr parcel) {
  // A copy from the accelerator can be held up for long by the application's kernels.
  const bool may_block = parcel->staged && parcel->op() == Op::write;
  if (may_block || !parcel->get_chunk(*this)) return post(std::move(parcel), false);
  move_bytes(*parcel);
  while (!parcel->copy_ended()) {
    if (poll_delay(parcel->copy_started()) > Duration::zero()) return land_later(std::move(parcel));
  }
  parcel->finish();
}

void CopyWorkers::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  std::vector<std::thread> threads = std::move(threads_);
  lock.unlock();
  woken_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

/// Each thread fills one chunk while the accelerator empties the one before.
void CopyWorkers::work() {
  ParcelPtr landing;
  while (true) {
    ParcelPtr next = take_with_chunk(!landing);
    if (!next && !landing) return;
    if (next) move_bytes(*next);
    land(std::exchange(landing, std::move(next)));
    if (landing && landing->copy_ended()) land(std::exchange(landing, nullptr));
  }
}

ParcelPtr CopyWorkers::take_with_chunk(bool block) {
  while (true) {
    ParcelPtr parcel = take(block);
    const std::uint64_t pokes = pokes_;
    if (!parcel || parcel->get_chunk(*this)) return parcel;
    const std::lock_guard lock(mutex_);
    if (pokes == pokes_) starved_.set(static_cast<std::size_t>(parcel->batch().priority()));
    queue_.put_back(std::move(parcel));
    queue_.drop_stopped();
  }
}

/// Null if there is nothing to do, which with `block` means that the workers are stopping.
ParcelPtr CopyWorkers::take(bool block) {
  std::unique_lock lock(mutex_);
  while (true) {
    auto [parcel, job] = queue_.next(~starved_);
    if (parcel) return std::move(parcel);
    if (!job) {
      if (!block || stopping_) return {};
      ++idle_;
      woken_.wait(lock, [this] { return stopping_ || calls_ > 0; });
      if (calls_ > 0) --calls_;
      continue;
    }

    lock.unlock();
    Cut cut = cut_parcel(job);
    const bool ours = cut.parcel && cut.parcel->copies_only;
    if (ours && cut.more) return std::move(cut.parcel);
    lock.lock();
    const bool removed = queue_.remove(*job);
    if (ours) return std::move(cut.parcel);
    if (!cut.parcel) continue;
    lock.unlock();
    hand_over(std::move(cut.parcel), removed && cut.more);
    lock.lock();
  }
}

}  // namespace headrace::detail
