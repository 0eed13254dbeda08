#pragma once

#include <array>
#include <atomic>
#include <cstddef>

namespace headrace::detail {

/// Descriptors of one file for threads that read it from the page cache in small pieces.
///
/// Each `pread` writes to the open file's reference count and read-ahead state. Shared by sixteen
/// cores, that costs more than copying 4 KiB, so a thread that keeps at it gets an open file of its
/// own. The process as a whole spends only a few dozen descriptors on this.
class ReaderFds {
 public:
  /// Borrows `shared`.
  explicit ReaderFds(int shared) : shared_(shared) {}
  ReaderFds(const ReaderFds&) = delete;
  ReaderFds& operator=(const ReaderFds&) = delete;
  ~ReaderFds();

  /// The descriptor on which the calling thread should make its next `reads` reads of cached data.
  int get(std::size_t reads);

 private:
  struct alignas(64) Slot {
    std::atomic<int> fd = -1;
    std::atomic<std::size_t> reads = 0;
  };

  int open_own() const;

  int shared_;
  std::array<Slot, 16> slots_;
};

}  // namespace headrace::detail
