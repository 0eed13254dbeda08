#pragma once

#include <liburing.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/fork.hpp"
#include "headrace/transport.hpp"

namespace headrace::detail {

/// Owns an io_uring, with its tables of registered files and buffers. Registration is best effort:
/// what does not fit a table or the limit on locked memory is used unregistered.
class Ring {
 public:
  /// Throws `Error` if io_uring is forbidden, too old or out of memory.
  explicit Ring(const ChannelOptions& options);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  io_uring* get() { return &ring_; }

  /// The index of `fd`, which is registered on first use.
  std::optional<int> file_index(int fd);
  void remove_file(int fd);

  /// The index of a registered buffer that holds all of `memory`.
  std::optional<int> buffer_index(const iovec& memory) const;
  void add_buffer(std::span<std::byte> memory);
  void remove_buffer(std::span<std::byte> memory);

 private:
  struct Part {
    std::uintptr_t end;
    int index;
    /// What was added: one buffer may need several parts.
    std::span<std::byte> whole;
  };

  bool set_buffer(int index, iovec memory);

  io_uring ring_{};
  std::optional<CloseOnFork> close_on_fork_;
  /// The descriptor at each index of the kernel's table, or -1.
  std::vector<int> files_;
  /// By first address.
  std::multimap<std::uintptr_t, Part> buffers_;
  std::vector<int> free_buffer_indexes_;
};

}  // namespace headrace::detail
