#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "headrace/error.hpp"

namespace headrace {

class Segment;

/// `read` moves bytes from a segment into memory, and `write` the other way.
enum class Op : std::uint8_t { read, write };

enum class Priority : std::uint8_t { high, normal, low };

/// An accelerator's stream, such as a `cudaStream_t`. A null handle is the default stream.
struct Stream {
  void* handle = nullptr;
};

/// One transfer between host or accelerator memory and a segment. Any offset, length and address
/// works. The memory must stay valid, and a write's must stay unchanged, until the batch has ended.
struct Request {
  Op op = Op::read;
  /// Also take the CRC32C of the data.
  bool checksum = false;
  /// Needs to stay valid only during `submit`.
  const Segment* segment = nullptr;
  void* memory = nullptr;
  std::uint64_t length = 0;
  std::uint64_t offset = 0;
};

struct Read : Request {
  Read(const Segment& from, void* into, std::uint64_t bytes, std::uint64_t at)
      : Request{Op::read, false, &from, into, bytes, at} {}
};

struct Write : Request {
  Write(const Segment& to, const void* from, std::uint64_t bytes, std::uint64_t at)
      : Request{Op::write, false, &to, const_cast<void*>(from), bytes, at} {}
};

/// Many requests on one segment and one buffer, as parallel arrays in bytes. The arrays need to
/// stay valid only during the call that takes them.
struct Pieces {
  /// Where each piece is in the segment.
  std::span<const std::uint64_t> offsets;
  /// One length for each piece, or a single one for all.
  std::span<const std::uint64_t> lengths;
  /// Where each piece is in the buffer.
  std::span<const std::uint64_t> buffer_offsets;
};

struct BatchOptions {
  Priority priority = Priority::normal;
  /// Counted from the submit. What has not been sent by then fails with `timed_out`.
  std::optional<std::chrono::nanoseconds> deadline{};
  /// The transfer follows the work that is already on this stream. With none, a batch that has
  /// accelerator memory follows the work on that accelerator's default stream.
  std::optional<Stream> stream{};
  /// It follows these too, for memory that was filled on several streams or accelerators. They need
  /// to stay valid only during the submit.
  std::span<const Stream> more_streams{};
  /// Take the CRC32C of every request's data.
  bool checksum = false;
  /// Held until the batch has ended and its handle is gone: a way to tie buffers to it.
  std::shared_ptr<const void> keep_alive{};
};

/// Whether some of a request's bytes went through the page cache, and why.
enum class Buffering : std::uint8_t {
  /// All of it was direct I/O.
  none,
  /// The data was cached already.
  cached,
  /// The segment was opened with `Cache::use`.
  requested,
  /// It wrote part of a page of a file, which direct I/O cannot do safely.
  partial_page,
  /// The file system has no direct I/O.
  no_direct_io,
  /// The kernel would not say what is cached.
  residency_unknown,
};

std::string_view to_string(Buffering buffering);

/// How one request ended.
struct Result {
  /// The bytes that were moved: all of them, unless there is an error.
  std::uint64_t bytes = 0;
  /// The segment's transport, staged or not. The text lives as long as the process.
  std::string_view transport;
  Buffering buffering = Buffering::none;
  /// Set if it was asked for and the request succeeded.
  std::optional<std::uint32_t> crc32c;
  /// Null on success.
  std::shared_ptr<const Error> error;

  bool ok() const noexcept { return !error; }
};

}  // namespace headrace
