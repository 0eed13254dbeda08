#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "headrace/segment_info.hpp"
#include "headrace/transport.hpp"

namespace headrace::detail {

class Layout;
class PageCache;

/// The most that an alignment or a write unit may be, because a staging chunk must hold one.
inline constexpr std::uint32_t kMaxWriteUnit = 64 * 1024;

/// Where a segment's bytes finally lie, so that two names for the same bytes compare equal. A
/// partition resolves to its disk, and a loop device to what backs it.
struct Location {
  std::uint64_t device = 0;
  /// Zero for a raw device.
  std::uint64_t inode = 0;
  /// Of the segment's first byte, within that file or device.
  std::uint64_t offset = 0;

  bool same_medium(const Location& other) const {
    return device == other.device && inode == other.inode;
  }
};

/// What the runtime needs to know of a segment, beyond what transports see.
struct StorageFacts : SegmentFacts {
  /// The descriptor offset of the segment's first byte. A multiple of `alignment`.
  std::uint64_t base = 0;
  /// Direct writes cover whole units of this many bytes: a power of two, at least `alignment`.
  /// Parts of a unit are written through `buffered_fd` if there is one, and otherwise by
  /// read-modify-write.
  std::uint32_t write_unit = 1;
  /// Why there is no `direct_fd`: `requested` or `no_direct_io`. Otherwise `none`.
  Buffering buffering = Buffering::none;
  /// Segments with the same value share a device, and so a window of I/O in flight.
  std::uint64_t queue_id = 0;
  Location location;
};

/// The extension point for kinds of segment: how large, how aligned, who may write. An instance is
/// an open segment that has passed its guards. Destroying it closes the descriptors.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual const StorageFacts& facts() const = 0;

  /// Null unless it is a volume, which has no descriptors of its own: its members do its I/O.
  virtual const Layout* layout() const { return nullptr; }
  virtual std::shared_ptr<Storage> member(std::size_t /*index*/) const { return nullptr; }

  /// The size now. It costs one cheap system call at most, and any thread may ask.
  virtual std::uint64_t size() const = 0;

  /// Called with no request in flight beyond `size`, and only on writable storage.
  virtual void resize(std::uint64_t size) = 0;

  /// Frees a range that is not empty, lies within `size` and is made of whole write units, counted
  /// from the segment's first byte. Called only on writable storage, from any thread.
  virtual void discard(std::uint64_t offset, std::uint64_t length) = 0;

  /// Makes finished writes durable, and a new file's name too. One thread at a time.
  virtual void flush() = 0;

  /// What says whether a read should come from the page cache. Null if none should.
  virtual PageCache* page_cache() = 0;

  /// Fills in what only the kind knows: everything from `users` to `cached_bytes`.
  virtual void describe(SegmentInfo& info) const = 0;
};

/// Parses `name`, opens it and applies the guards of its kind.
std::unique_ptr<Storage> open_storage(std::string_view name, Mode mode, const OpenOptions& options);

}  // namespace headrace::detail
