#pragma once

// The extension point for accelerators. Applications do not need this header.
//
// A platform says whose a pointer is, pins host memory, copies lists of pieces, and orders work
// against streams. The staging pipeline does the rest. Unless noted, methods may be called from
// many threads at once, and report failure by throwing `Error`.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "headrace/request.hpp"
#include "headrace/transport.hpp"

namespace headrace {

/// The most bytes in a staging chunk, and the most pieces in one copy to or from it.
inline constexpr std::size_t kMaxChunkBytes = std::size_t{2} << 20;
inline constexpr std::size_t kMaxCopyPieces = 1024;

/// A run of bytes that stands both in the caller's memory and in a staging chunk.
struct CopyPiece {
  std::byte* memory = nullptr;
  std::uint32_t chunk_offset = 0;
  std::uint32_t length = 0;
};

/// Work that a device does in its own time. Used by one thread at a time.
class Event {
 public:
  virtual ~Event() = default;

  /// Does not block. If it throws, the work failed and touches no memory any more.
  virtual bool finished() = 0;
};

/// Copies between one staging chunk and device memory, one list of pieces at a time.
class Copier : public Event {
 public:
  /// Enqueues the copy: out of the chunk for `Op::read`, and into it for `Op::write`. The pieces
  /// are in the order of the chunk, and the bytes between them must stay. It does not keep
  /// `pieces`, and must never wait for work that is not enqueued yet. If it throws, nothing is left
  /// running.
  virtual void start(Op op, std::span<const CopyPiece> pieces) = 0;
};

/// One accelerator, or the host.
class Device {
 public:
  virtual ~Device() = default;

  /// The NUMA node that is nearest, or -1.
  virtual int numa_node() const = 0;

  /// Makes page-aligned host memory usable for chunks, until the result is destroyed.
  virtual std::shared_ptr<void> pin(std::span<std::byte> memory) = 0;

  /// `chunk` lies in pinned memory that outlives the copier.
  virtual std::unique_ptr<Copier> make_copier(std::span<std::byte> chunk) = 0;

  /// An event that finishes after the work now on `stream`, or null if there is no such work.
  /// Throws `invalid_argument` for a stream that cannot be waited for.
  virtual std::unique_ptr<Event> record(Stream stream) = 0;

  /// Orders later work on `stream` after the copies out of chunks that have been started.
  virtual void order_after_copies(Stream stream) = 0;

  /// For `Buffer`: memory that the result owns, and a blocking copy in either direction.
  virtual std::shared_ptr<std::byte> allocate(std::size_t size) = 0;
  virtual void copy(std::byte* to, const std::byte* from, std::size_t size) = 0;
};

/// A range of addresses that all have one owner.
struct MemoryRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  /// The number of the platform's device that owns them, or -1 if none does.
  int device = -1;
};

/// One vendor's accelerators.
class Platform {
 public:
  virtual ~Platform() = default;

  virtual std::string_view name() const = 0;

  /// Starts the vendor's runtime. Empty if there is a usable device.
  virtual std::optional<Obstacle> probe() = 0;

  /// The devices, for people to read. Called only after `probe` has succeeded.
  virtual std::string describe() = 0;

  /// A range around `address`, the wider the better. It must not start the vendor's runtime, so
  /// that a process that uses only host memory never pays for that.
  virtual MemoryRange locate(const void* address) = 0;

  /// The device that `stream` belongs to, or -1 if the process has not used this platform.
  virtual int device_of(Stream stream) = 0;

  virtual std::shared_ptr<Device> open_device(int number) = 0;
};

}  // namespace headrace
