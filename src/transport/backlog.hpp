#pragma once

#include <cerrno>
#include <deque>
#include <vector>

#include "headrace/transport.hpp"

namespace headrace::detail {

/// The slices that a channel has taken and not yet given to the system, with their sub-batches.
class Backlog {
 public:
  struct Item {
    Slice* slice;
    const SubBatch* owner;
  };

  bool empty() const { return items_.empty(); }
  std::size_t size() const { return items_.size(); }
  Slice& operator[](std::size_t index) const { return *items_[index].slice; }

  void push(Slice& slice, const SubBatch& owner) { items_.push_back({&slice, &owner}); }

  Slice& pop() {
    Slice* slice = items_.front().slice;
    items_.pop_front();
    return *slice;
  }

  /// Moves the slices of `owner` to `ended`, as canceled.
  void cancel(const SubBatch& owner, std::vector<Slice*>& ended) {
    std::erase_if(items_, [&](const Item& item) {
      if (item.owner != &owner) return false;
      item.slice->result = -ECANCELED;
      ended.push_back(item.slice);
      return true;
    });
  }

 private:
  std::deque<Item> items_;
};

/// The sub-batch of a channel that needs no state for it but the tag on its slices in the backlog.
/// What the kernel has been given cannot be called back from a disk.
template <class OwningChannel>
class BacklogSubBatch final : public SubBatch {
 public:
  explicit BacklogSubBatch(OwningChannel& channel) : channel_(channel) {}

  void submit(Slice& slice) noexcept override { channel_.submit(slice, *this); }
  void cancel() noexcept override { channel_.cancel(*this); }

 private:
  OwningChannel& channel_;
};

/// A channel that gives its backlog to the kernel in one system call, when it is polled.
class KernelChannel : public Channel {
 public:
  std::unique_ptr<SubBatch> allocate() override {
    return std::make_unique<BacklogSubBatch<KernelChannel>>(*this);
  }

  void submit(Slice& slice, const SubBatch& owner) { backlog_.push(slice, owner); }
  void cancel(const SubBatch& owner) { backlog_.cancel(owner, canceled_); }

  void poll(std::vector<Slice*>& ended, Timeout timeout) noexcept final {
    if (!canceled_.empty()) timeout = std::chrono::nanoseconds::zero();
    ended.insert(ended.end(), canceled_.begin(), canceled_.end());
    canceled_.clear();
    exchange(backlog_, ended, timeout);
  }

 private:
  /// Empties `backlog` as far as the kernel allows, and then does as `poll` says.
  virtual void exchange(Backlog& backlog, std::vector<Slice*>& ended, Timeout timeout) = 0;

  Backlog backlog_;
  std::vector<Slice*> canceled_;
};

}  // namespace headrace::detail
