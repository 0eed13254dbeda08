#pragma once

// The extension point that moves slices. Applications do not need this header.
//
// The runtime checks, plans, stages, retries and sums up. A transport only moves aligned slices
// between a segment and memory that it can reach, and reports what the system said.
// docs/transports.md is the guide.

#include <sys/uio.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/request.hpp"
#include "headrace/segment_info.hpp"

namespace headrace {

/// What was found when a segment was opened. The segment owns the descriptors.
struct SegmentFacts {
  std::string name;
  SegmentKind kind = SegmentKind::file;
  bool writable = false;
  /// Opened with `O_DIRECT`, or -1 if the segment does no direct I/O.
  int direct_fd = -1;
  /// Opened without it, or -1 if the segment does only direct I/O.
  int buffered_fd = -1;
  /// What has the device's claim if those two do not, or -1. It is not for I/O. A transport whose
  /// writes can outlive a killed process should make this last as long as they do.
  int claim_fd = -1;
  /// Whether reads that have to wait for the device come as buffered slices.
  bool buffers_reads = false;
  /// In a direct slice, the offset and every length are multiples of `alignment`, and every address
  /// is a multiple of `memory_alignment`.
  std::uint32_t alignment = 1;
  std::uint32_t memory_alignment = 1;
};

/// One contiguous range of a segment, and the memory for it. The runtime owns it, and keeps it
/// and its memory valid until the channel hands it back.
struct Slice {
  const SegmentFacts* segment = nullptr;
  Op op = Op::read;
  bool direct = false;
  /// From the start of the descriptor.
  std::uint64_t offset = 0;
  std::span<iovec> memory;
  /// Set by the transport: the bytes moved, which may be fewer than asked, or a negated errno.
  std::int64_t result = 0;
  /// The number of the accelerator that the memory is on, or -1 for host memory. Only a transport
  /// with a `platform` is given any other.
  int device = -1;
  /// A transport may set this with a negative result, to say that another one might succeed. It is
  /// the cause, for people to read, and lives as long as the process.
  const char* own_fault = nullptr;

  int fd() const { return direct ? segment->direct_fd : segment->buffered_fd; }
};

/// A transport's private share of one batch. It borrows its channel, and is destroyed only when all
/// of its slices have come back.
class SubBatch {
 public:
  virtual ~SubBatch() = default;

  /// Takes a slice, which starts no later than the channel's next `poll`. A failure is reported
  /// like any other result.
  virtual void submit(Slice& slice) noexcept = 0;

  /// Asks for the slices to come back early, with `-ECANCELED`. Best effort.
  virtual void cancel() noexcept = 0;
};

/// A long-lived queue to the system, such as a ring. The runtime calls a channel and its
/// sub-batches from one thread at a time, except for `wake`. It destroys only an empty channel.
class Channel {
 public:
  using Timeout = std::optional<std::chrono::nanoseconds>;

  virtual ~Channel() = default;

  virtual std::unique_ptr<SubBatch> allocate() = 0;

  /// Starts what was submitted, and appends the slices that have ended to `ended`: each one once,
  /// in any order, and only when no device can touch its memory again. If there is none, it blocks
  /// until there is, until `wake`, or for `timeout` if that is set. It may return early.
  virtual void poll(std::vector<Slice*>& ended, Timeout timeout) noexcept = 0;

  /// Makes the current or the next `poll` return. Any thread may call it.
  virtual void wake() noexcept = 0;

  /// The segment has no slice in flight and is about to be closed: drop what refers to it.
  virtual void forget(const SegmentFacts& /*segment*/) noexcept {}

  /// Hints that this memory stays mapped, and is used often, until it is removed again.
  virtual void add_memory(std::span<std::byte> /*memory*/) noexcept {}
  virtual void remove_memory(std::span<std::byte> /*memory*/) noexcept {}
};

struct ChannelOptions {
  /// The most slices that the channel will hold at once.
  unsigned depth = 0;
  /// Only the thread that opens the channel will call it, apart from `wake`.
  bool single_thread = false;
};

/// Why something cannot be used here, and how to mend that.
struct Obstacle {
  std::string reason;
  std::string remedy;
};

enum class DirectMode : std::uint8_t {
  unprobed,
  /// The vendor's library is missing, or does not take the segment.
  refused,
  /// It works, but copies through host memory.
  compatibility,
  /// The drive and the accelerator exchange the data themselves.
  direct,
};

std::string_view to_string(DirectMode mode);

/// How a transport gets a segment's data to an accelerator.
struct DirectPath {
  DirectMode mode = DirectMode::unprobed;
  /// What was found, for people to read.
  std::string detail{};
};

/// One way to move slices. Its methods may be called from many threads at once.
class Transport {
 public:
  virtual ~Transport() = default;

  /// The text must live as long as the process.
  virtual std::string_view name() const = 0;

  /// Tries the transport on this machine. Empty if it works.
  virtual std::optional<Obstacle> probe() const = 0;

  /// Why it does not serve this segment. Empty if it does.
  virtual std::optional<std::string> declines(const SegmentFacts& segment) const = 0;

  /// What the offset and lengths of its direct slices have to be multiples of, if the segment's own
  /// alignment is not enough: a power of two, up to 64 KiB.
  virtual std::uint32_t alignment() const { return 1; }

  /// Whether its channels use `add_memory`. If not, nobody waits to tell one that is blocked.
  virtual bool registers_memory() const { return true; }

  /// Throws `Error` if the system has no room for another channel.
  virtual std::unique_ptr<Channel> open_channel(const ChannelOptions& options) = 0;

  /// The segment is about to be closed, and every channel has forgotten it. This is called whether
  /// or not the transport has seen it.
  virtual void forget(const SegmentFacts& /*segment*/) noexcept {}

  /// What `headrace doctor` says once `probe` has succeeded.
  virtual std::string describe() const { return "works"; }

  /// The platform, such as "cuda", whose memory it moves in place, as well as the host's. The two
  /// methods below are only for a transport that has one.
  virtual std::string_view platform() const { return {}; }

  /// Tries the segment with that accelerator. Unless `thorough`, it may answer `unprobed` where
  /// there is plainly no direct path, and finding out more would be slow.
  virtual DirectPath examine(const SegmentFacts& /*segment*/, int /*device*/, bool /*thorough*/) {
    return {DirectMode::direct};
  }

  /// Hints that this accelerator memory stays allocated until the result is destroyed.
  virtual std::shared_ptr<void> register_memory(std::span<std::byte> /*memory*/) { return nullptr; }
};

/// New instances of the built-in transports: those for host memory, best first, and then the rest.
std::vector<std::shared_ptr<Transport>> builtin_transports();

}  // namespace headrace
