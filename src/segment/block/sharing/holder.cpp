#include "segment/block/sharing/holder.hpp"

#include <fcntl.h>
#include <poll.h>

#include <cerrno>
#include <chrono>

#include "base/threads.hpp"
#include "segment/block/sharing/passing.hpp"

namespace headrace::detail {

Holder::Holder(UnforkedFd claim, const Action& action)
    : claim_(std::move(claim)), badge_(claim_.get(), LockSpace::holders, action) {
  node_ = reopen(claim_.get(), O_PATH);
  action.check(node_.get());
  action.check(::listen(badge_.socket(), SOMAXCONN));
  thread_ = start_thread("headrace-share", [this] { serve(); });
}

Holder::~Holder() {
  ::shutdown(badge_.socket(), SHUT_RDWR);
  thread_.join();
}

void Holder::serve() const {
  pollfd listener{badge_.socket(), POLLIN, 0};
  while (::poll(&listener, 1, -1) < 0 || (listener.revents & (POLLHUP | POLLNVAL)) == 0) {
    const UniqueFd asker(::accept4(listener.fd, nullptr, nullptr, SOCK_CLOEXEC));
    if (!asker) {
      // Out of descriptors, most likely, and the asker is still queued.
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    } else if (badge_.vouches_for_peer(asker.get())) {
      send_descriptor(asker.get(), claim_.get());
    } else if (peer_of(asker.get()).uid == ::geteuid()) {
      send_descriptor(asker.get(), node_.get());
    }
  }
}

}  // namespace headrace::detail
