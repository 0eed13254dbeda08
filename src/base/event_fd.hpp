#pragma once

#include <sys/eventfd.h>

#include <cerrno>

#include "base/unique_fd.hpp"
#include "headrace/error.hpp"

namespace headrace::detail {

/// A descriptor that one thread makes readable to wake another.
class EventFd {
 public:
  EventFd() : fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!fd_) throw Error::from_errno(errno, "cannot make an eventfd");
  }

  int get() const { return fd_.get(); }

  void signal() const { ::eventfd_write(fd_.get(), 1); }

  void clear() const {
    eventfd_t count = 0;
    ::eventfd_read(fd_.get(), &count);
  }

 private:
  UniqueFd fd_;
};

}  // namespace headrace::detail
