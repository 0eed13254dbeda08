#pragma once

// What a vendor's direct-storage library has to answer. They all have much the same calls.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "headrace/transport.hpp"
#include "transport/direct_storage/slots.hpp"

namespace headrace::detail {

/// One call, or one entry of a batch.
struct Operation {
  /// From `register_file`.
  void* file = nullptr;
  Op op = Op::read;
  std::uint64_t offset = 0;
  /// The memory is at `base + skip`. `base` is that of its registration, if it has one.
  std::byte* base = nullptr;
  std::size_t skip = 0;
  std::size_t length = 0;
  /// As in `Slice`.
  std::int64_t result = 0;
  const char* fault = nullptr;
};

/// A batch handle. Setting one up is costly, so it is used again and again, by one thread at a
/// time.
class VendorBatch {
 public:
  virtual ~VendorBatch() = default;

  /// False if it was refused. Some of the entries may have started all the same.
  virtual bool submit(std::span<Operation> operations) = 0;

  /// Waits up to `timeout` for `wanted` more entries to end, and sets the results of those that
  /// did. Gives their number. Each is reported once, in any order.
  virtual std::size_t collect(std::size_t wanted, std::chrono::milliseconds timeout) = 0;

  /// Best effort.
  virtual void cancel() = 0;
};

struct VendorLimits {
  /// Calls at once on one device; the most bytes in one; and the most in a batch's entry.
  std::size_t threads;
  std::size_t call_bytes;
  std::size_t entry_bytes;
  std::size_t batch_entries;
  /// As `Transport::alignment`.
  std::uint32_t alignment;
};

/// Any thread may call it. All methods from `describe` on need `start` to have succeeded.
class Vendor {
 public:
  virtual ~Vendor() = default;

  /// Both live as long as the process.
  virtual std::string_view name() const = 0;
  virtual std::string_view platform() const = 0;
  virtual VendorLimits limits() const = 0;

  /// One for each operation that may be in flight in the whole process.
  virtual Slots& slots() = 0;

  /// Why this machine has no direct path at all, if that is plain without the library.
  virtual std::optional<std::string> rules_out_direct() const = 0;

  /// Loads the library, unless it has been.
  virtual std::optional<Obstacle> start() = 0;
  virtual std::string describe() = 0;

  /// Throws `Error` if the library refuses it.
  virtual std::shared_ptr<void> register_file(int fd) = 0;
  /// Null if the library refuses it, which only makes it slower.
  virtual std::shared_ptr<void> register_buffer(std::span<std::byte> memory) = 0;

  /// Reads the file's first bytes to that accelerator, and says which way they went.
  virtual DirectPath trace_read(void* file, int device) = 0;

  /// Blocks until it has ended.
  virtual void move(Operation& operation) = 0;

  /// Null if there is none to be had.
  virtual std::unique_ptr<VendorBatch> make_batch() = 0;
};

}  // namespace headrace::detail
