#include "transport/uring/ring.hpp"

#include <algorithm>
#include <numeric>

#include "base/align.hpp"
#include "headrace/size.hpp"

namespace headrace::detail {
namespace {

constexpr unsigned kSubmissionEntries = 128;
constexpr unsigned kFileSlots = 32;
constexpr unsigned kBufferSlots = 1024;
/// The kernel's limit for one registered buffer.
constexpr std::size_t kMaxBufferBytes = kGiB;

// IORING_SETUP_TASKRUN_FLAG, SINGLE_ISSUER and DEFER_TASKRUN, from Linux 6.1, which older headers
// lack. Completions are then handled in bulk when the one thread asks, not by interrupting it.
constexpr unsigned kSingleThreadFlags = (1U << 9) | (1U << 12) | (1U << 13);

int set_up(io_uring& ring, unsigned depth, unsigned flags) {
  io_uring_params params{};
  params.flags = flags | IORING_SETUP_CQSIZE;
  params.cq_entries = 2 * std::max(depth, kSubmissionEntries);
  return ::io_uring_queue_init_params(kSubmissionEntries, &ring, &params);
}

}  // namespace

Ring::Ring(const ChannelOptions& options) : files_(kFileSlots, -1) {
  int status = set_up(ring_, options.depth, options.single_thread ? kSingleThreadFlags : 0);
  if (status == -EINVAL) status = set_up(ring_, options.depth, 0);
  if (status < 0) throw Error::from_errno(-status, "io_uring_setup");
  if ((ring_.features & IORING_FEAT_RSRC_TAGS) == 0) {
    ::io_uring_queue_exit(&ring_);
    throw Error(Code::unsupported, "io_uring is older than that of Linux 5.13");
  }
  // A child that kept the ring would keep the registered files, and so their claims.
  ::io_uring_ring_dontfork(&ring_);
  close_on_fork_.emplace(ring_.ring_fd);

  if (::io_uring_register_files(&ring_, files_.data(), kFileSlots) < 0) files_.clear();
  const std::vector<iovec> empty(kBufferSlots);
  if (::io_uring_register_buffers_tags(&ring_, empty.data(), nullptr, kBufferSlots) == 0) {
    free_buffer_indexes_.resize(kBufferSlots);
    std::iota(free_buffer_indexes_.begin(), free_buffer_indexes_.end(), 0);
  }
}

Ring::~Ring() {
  close_on_fork_.reset();
  ::io_uring_queue_exit(&ring_);
}

std::optional<int> Ring::file_index(int fd) {
  auto slot = std::find(files_.begin(), files_.end(), fd);
  if (slot == files_.end()) {
    slot = std::find(files_.begin(), files_.end(), -1);
    const auto index = static_cast<unsigned>(slot - files_.begin());
    if (slot == files_.end() || ::io_uring_register_files_update(&ring_, index, &fd, 1) != 1) {
      return std::nullopt;
    }
    *slot = fd;
  }
  return static_cast<int>(slot - files_.begin());
}

void Ring::remove_file(int fd) {
  const auto slot = std::find(files_.begin(), files_.end(), fd);
  if (fd < 0 || slot == files_.end()) return;
  *slot = -1;
  ::io_uring_register_files_update(&ring_, static_cast<unsigned>(slot - files_.begin()), &*slot, 1);
}

std::optional<int> Ring::buffer_index(const iovec& memory) const {
  const std::uintptr_t begin = address_of(memory.iov_base);
  const auto after = buffers_.upper_bound(begin);
  if (after == buffers_.begin()) return std::nullopt;
  const Part& part = std::prev(after)->second;
  if (begin + memory.iov_len > part.end) return std::nullopt;
  return part.index;
}

void Ring::add_buffer(std::span<std::byte> memory) {
  for (std::size_t at = 0; at < memory.size(); at += kMaxBufferBytes) {
    const iovec part{&memory[at], std::min(kMaxBufferBytes, memory.size() - at)};
    if (free_buffer_indexes_.empty() || !set_buffer(free_buffer_indexes_.back(), part)) return;
    const std::uintptr_t begin = address_of(part.iov_base);
    buffers_.emplace(begin, Part{begin + part.iov_len, free_buffer_indexes_.back(), memory});
    free_buffer_indexes_.pop_back();
  }
}

void Ring::remove_buffer(std::span<std::byte> memory) {
  for (std::size_t at = 0; at < memory.size(); at += kMaxBufferBytes) {
    const auto [first, last] = buffers_.equal_range(address_of(&memory[at]));
    const auto part = std::find_if(first, last, [&](const auto& entry) {
      return entry.second.whole.data() == memory.data() &&
             entry.second.whole.size() == memory.size();
    });
    if (part == last) continue;
    set_buffer(part->second.index, {});
    free_buffer_indexes_.push_back(part->second.index);
    buffers_.erase(part);
  }
}

bool Ring::set_buffer(int index, iovec memory) {
  return ::io_uring_register_buffers_update_tag(&ring_, index, &memory, nullptr, 1) == 1;
}

}  // namespace headrace::detail
