#include "segment/reader_fds.hpp"

#include <fcntl.h>

#include "base/threads.hpp"
#include "segment/opening.hpp"

namespace headrace::detail {
namespace {

constexpr std::size_t kReadsThatEarnOne = 1024;

std::atomic<int> descriptors_left = 64;

}  // namespace

ReaderFds::~ReaderFds() {
  for (const Slot& slot : slots_) {
    if (slot.fd < 0) continue;
    ::close(slot.fd);
    ++descriptors_left;
  }
}

int ReaderFds::get(std::size_t reads) {
  Slot& slot = slots_[thread_number() % slots_.size()];
  if (slot.fd < 0) {
    const std::size_t before = slot.reads.fetch_add(reads);
    if (before < kReadsThatEarnOne && before + reads >= kReadsThatEarnOne) slot.fd = open_own();
  }
  const int own = slot.fd;
  return own < 0 ? shared_ : own;
}

int ReaderFds::open_own() const {
  UniqueFd own = --descriptors_left >= 0 ? reopen(shared_, O_RDONLY) : UniqueFd();
  if (own) {
    ::posix_fadvise(own.get(), 0, 0, POSIX_FADV_RANDOM);  // In case the data has been evicted.
  } else {
    ++descriptors_left;
  }
  return own.release();
}

}  // namespace headrace::detail
