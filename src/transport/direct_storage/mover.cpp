#include "transport/direct_storage/mover.hpp"

#include <algorithm>
#include <cerrno>

namespace headrace::detail {
namespace {

constexpr std::chrono::milliseconds kPatience(1000);

/// A slice has moved up to its first operation that fell short. The runtime sends the rest again.
void sum_up(Slice& slice, std::span<const Operation> operations) {
  slice.result = operations.empty() ? -EBADF : 0;
  for (const Operation& operation : operations) {
    if (operation.result < 0 && slice.result == 0) {
      slice.result = operation.result;
      slice.own_fault = operation.fault;
    }
    if (operation.result < 0) return;
    slice.result += operation.result;
    if (static_cast<std::size_t>(operation.result) < operation.length) return;
  }
}

}  // namespace

void Mover::move(std::span<Slice* const> slices) {
  std::vector<Operation> operations;
  std::vector<std::size_t> ends;
  std::vector<std::shared_ptr<std::byte>> bases;
  ends.reserve(slices.size());
  for (const Slice* slice : slices) {
    Operation next{registrations_.file(slice->fd()), slice->op, slice->offset};
    for (const iovec& piece : next.file != nullptr ? slice->memory : std::span<iovec>()) {
      auto* const memory = static_cast<std::byte*>(piece.iov_base);
      std::shared_ptr<std::byte> base =
          slice->device >= 0 ? registrations_.base_of(memory, piece.iov_len) : nullptr;
      next.base = base ? bases.emplace_back(std::move(base)).get() : memory;
      for (std::size_t at = 0; at < piece.iov_len; at += next.length, next.offset += next.length) {
        next.skip = memory + at - next.base;
        next.length = std::min(piece.iov_len - at, limits_.call_bytes);
        operations.push_back(next);
      }
    }
    ends.push_back(operations.size());
  }

  for (std::span left(operations); !left.empty();) left = left.subspan(move_some(left));
  for (std::size_t i = 0, begin = 0; i < slices.size(); begin = ends[i++]) {
    sum_up(*slices[i], std::span(operations).subspan(begin, ends[i] - begin));
  }
}

std::size_t Mover::move_some(std::span<Operation> operations) {
  std::size_t small = 0;
  while (small < std::min(operations.size(), limits_.batch_entries) &&
         operations[small].length <= limits_.entry_bytes)
    ++small;
  const std::size_t count = vendor_.slots().take(std::max<std::size_t>(small, 1));
  if (count == 1 || !move_as_batch(operations.first(count))) {
    for (Operation& operation : operations.first(count)) vendor_.move(operation);
  }
  vendor_.slots().give_back(count);
  return count;
}

bool Mover::move_as_batch(std::span<Operation> operations) {
  std::unique_lock lock(mutex_);
  std::unique_ptr<VendorBatch> batch;
  if (!spare_batches_.empty()) {
    batch = std::move(spare_batches_.back());
    spare_batches_.pop_back();
  }
  lock.unlock();
  if (!batch) batch = vendor_.make_batch();
  if (!batch) return false;

  std::size_t left = operations.size();
  if (!batch->submit(operations)) {
    // Nothing says which entries had started, so they are waited for until the batch falls silent.
    batch->cancel();
    for (std::size_t ended = 1; left > 0 && ended > 0; left -= ended)
      ended = batch->collect(left, kPatience);
    return false;
  }
  while (left > 0) left -= batch->collect(left, kPatience);
  lock.lock();
  spare_batches_.push_back(std::move(batch));
  return true;
}

}  // namespace headrace::detail
