#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "transport/direct_storage/vendor.hpp"

namespace headrace::detail {

/// The files and buffers that a vendor's library knows. Any thread may call it.
class Registrations {
 public:
  explicit Registrations(Vendor& vendor) : vendor_(vendor) {}

  /// Throws `Error` if the library refuses one of its descriptors.
  void add(const SegmentFacts& segment);
  void remove(const SegmentFacts& segment);
  /// Null if it was not added.
  void* file(int fd);

  /// A buffer is registered only when it is first used, because that needs the library loaded.
  /// False if it overlaps one that is there.
  bool add(std::span<std::byte> buffer);
  void remove(std::span<std::byte> buffer);

  /// The start of the registered buffer that has all of this range, and keeps it registered. Null
  /// if there is none.
  std::shared_ptr<std::byte> base_of(std::byte* memory, std::size_t length);

 private:
  struct Buffer {
    std::span<std::byte> memory;
    std::once_flag tried{};
    std::shared_ptr<void> registration{};
  };

  Vendor& vendor_;
  std::shared_mutex mutex_;
  std::map<int, std::shared_ptr<void>> files_;
  std::map<std::byte*, std::shared_ptr<Buffer>> buffers_by_end_;
};

}  // namespace headrace::detail
