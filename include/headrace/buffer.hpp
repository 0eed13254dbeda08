#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace headrace {

class Device;

/// Owned memory, on the host or on an accelerator. Host memory is page-aligned, zeroed and, where
/// it is large enough, on huge pages, which makes it the fastest target for direct I/O.
class Buffer {
 public:
  Buffer() = default;

  /// `where` is "host", or a platform with an optional device number: "cuda", "cuda:1". "pinned" is
  /// host memory that is pinned if the calling thread uses an accelerator; it never starts one.
  /// Throws `unsupported`, with the reason, if there is no such device.
  explicit Buffer(std::uint64_t size, std::string_view where = "host");

  /// Only host memory may be dereferenced.
  std::byte* data() const { return memory_.get(); }
  std::uint64_t size() const { return size_; }

  /// Blocking copies between the buffer, from `offset` on, and host memory.
  void store(std::uint64_t offset, std::span<const std::byte> from) const;
  void load(std::uint64_t offset, std::span<std::byte> into) const;

 private:
  std::shared_ptr<Device> device_;
  std::shared_ptr<std::byte> memory_;
  std::uint64_t size_ = 0;
};

}  // namespace headrace
