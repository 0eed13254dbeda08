#include "segment/block/sharing/passing.hpp"

#include <array>
#include <cstring>

namespace headrace::detail {
namespace {

/// One byte, with room for exactly one descriptor. The kernel closes any that do not fit.
struct Message {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), CMSG_LEN(sizeof(int)), 0};
};

}  // namespace

ucred peer_of(int connection) {
  ucred peer{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
  socklen_t size = sizeof peer;
  ::getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

void send_descriptor(int connection, int fd) {
  Message message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof fd);
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  ::sendmsg(connection, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

UniqueFd receive_descriptor(int connection) {
  Message message;
  if (::recvmsg(connection, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0) return {};
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  int fd = -1;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len == CMSG_LEN(sizeof fd)) {
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  }
  return UniqueFd(fd);
}

}  // namespace headrace::detail
