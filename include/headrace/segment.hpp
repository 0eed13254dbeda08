#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "headrace/batch.hpp"
#include "headrace/request.hpp"
#include "headrace/segment_info.hpp"

namespace headrace {

namespace detail {
class OpenSegment;
}

/// An open file, device or volume, from `Engine::open`. All methods but assignment may be called
/// from many threads at once. After `close`, or once its engine is gone, I/O on it throws
/// `invalid_argument`.
class Segment {
 public:
  explicit Segment(std::shared_ptr<detail::OpenSegment> state);
  Segment(Segment&& other) noexcept = default;
  /// Closes the segment that is replaced.
  Segment& operator=(Segment&& other) noexcept;
  ~Segment();

  const std::string& name() const;
  std::uint64_t size() const;
  /// Requests whose offset, length and address are multiples of this are not bounced.
  std::uint32_t alignment() const;
  SegmentInfo info() const;

  /// Whether the two have stored bytes in common, under whatever names they were opened.
  bool overlaps(const Segment& other) const;

  /// Submit one request. See `Engine::submit`.
  Batch read(void* memory, std::uint64_t length, std::uint64_t offset,
             const BatchOptions& options = {}) const;
  Batch write(const void* memory, std::uint64_t length, std::uint64_t offset,
              const BatchOptions& options = {}) const;

  /// Submit one request for each piece, all within the `buffer_size` bytes at `buffer`.
  Batch readv(void* buffer, std::uint64_t buffer_size, const Pieces& pieces,
              const BatchOptions& options = {}) const;
  Batch writev(const void* buffer, std::uint64_t buffer_size, const Pieces& pieces,
               const BatchOptions& options = {}) const;

  /// Waits for the writes submitted so far, and makes those that succeeded durable. Once a flush
  /// has failed, every later one fails too, because the kernel may have dropped the data.
  void flush() const;

  /// Grows a file with preallocated zeros, or shrinks it once the requests in flight have ended.
  void resize(std::uint64_t size) const;

  /// Waits for the requests submitted so far, and then gives a range's space back: it punches a
  /// hole in a file, or deallocates a device's sectors. Any offset and length works, and no byte
  /// outside the range changes. The range then reads as zeros, unless `SegmentInfo::discard_zeroes`
  /// is false. That is durable after `flush`.
  ///
  /// Throws `unsupported`, with nothing changed, if the file system or device cannot do it. Leave
  /// the range alone until this returns: a request on it may meet, or put back, the old bytes.
  void discard(std::uint64_t offset, std::uint64_t length) const;

  /// Waits for the requests in flight, and then releases the file or device. Does not flush.
  void close() const;

 private:
  friend class Engine;
  detail::OpenSegment& state() const;

  std::shared_ptr<detail::OpenSegment> state_;
};

}  // namespace headrace
