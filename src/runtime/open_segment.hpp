#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/activity.hpp"
#include "runtime/router.hpp"
#include "runtime/write_fence.hpp"
#include "segment/layout.hpp"
#include "segment/storage.hpp"

namespace headrace::detail {

class Runtime;

/// A segment as the runtime holds it: its storage, its routes, and the requests in flight on it.
class OpenSegment : public std::enable_shared_from_this<OpenSegment> {
 public:
  /// Throws `unsupported` if no transport serves it.
  OpenSegment(std::shared_ptr<Runtime> runtime, std::shared_ptr<Storage> storage,
              bool strict_alignment);

  Runtime& runtime() const { return *runtime_; }
  const StorageFacts& facts() const { return facts_; }
  /// A volume has its first member's.
  Router& router() { return router_ ? *router_ : *members_[0]->router_; }
  bool strict_alignment() const { return strict_alignment_; }
  WriteFence& fence() { return fence_; }

  /// Null unless it is a volume. A volume's tickets keep its members open.
  const Layout* layout() const { return layout_ ? &*layout_ : nullptr; }
  /// Shares the ownership of the volume.
  std::shared_ptr<OpenSegment> member(std::size_t index) {
    return {shared_from_this(), members_[index].get()};
  }

  /// Where its bytes finally lie, and how many lie there.
  std::vector<std::pair<Location, std::uint64_t>> footprint();

  /// Keeps the segment open for as long as the ticket lives. Throws if it is closed.
  Activity::Ticket enter(Op op);

  /// These three need a ticket.
  PageCache* page_cache() const { return page_cache_; }
  /// The size when it was last looked at, and the size now: others can resize a file.
  std::uint64_t known_size() const { return std::min(known_size_.load(), ceiling_.load()); }
  std::uint64_t current_size();

  std::uint64_t size();
  SegmentInfo info();
  void flush();
  void resize(std::uint64_t size);
  /// Waits for the requests submitted so far, and frees whole write units.
  void discard_units(std::uint64_t offset, std::uint64_t length);
  void close();

  /// Throws `read_only`, saying what could not be done.
  void require_writable(std::string_view action) const;

 private:
  static constexpr std::uint64_t kNoCeiling = std::numeric_limits<std::uint64_t>::max();

  void require_open() const;
  void drain();

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Storage> storage_;
  const StorageFacts facts_;
  PageCache* const page_cache_;
  std::optional<Layout> layout_;
  std::vector<std::unique_ptr<OpenSegment>> members_;
  std::unique_ptr<Router> router_;
  const bool strict_alignment_;

  std::atomic<std::uint64_t> known_size_;
  /// The size that a file is being shrunk to.
  std::atomic<std::uint64_t> ceiling_ = kNoCeiling;
  std::atomic<bool> closed_ = false;
  Activity reads_;
  Activity writes_;
  WriteFence fence_;

  /// Held by `flush`, `resize` and `close`.
  std::mutex control_;
  std::optional<Error> flush_failure_;
};

}  // namespace headrace::detail
