#include "segment/block/sharing/asker.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>

#include <cerrno>
#include <system_error>

#include "segment/block/sharing/badge.hpp"
#include "segment/block/sharing/passing.hpp"

namespace headrace::detail {
namespace {

int flags_of(const UnforkedFd& fd) { return ::fcntl(fd.get(), F_GETFL); }

bool is_only_a_path(const UnforkedFd& fd) { return fd && (flags_of(fd) & O_PATH) != 0; }

bool readable_by(int fd, Clock::time_point until) {
  pollfd watched{fd, POLLIN, 0};
  while (true) {
    const timespec left = to_timespec(*time_left(until));
    const int ready = ::ppoll(&watched, 1, &left, nullptr);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

std::string name_of(const ucred& holder) {
  if (holder.pid == 0) return "a holder in another container";
  return fmt::format("its holder, process {},", holder.pid);
}

}  // namespace

Asker::Asker(int node, Clock::time_point give_up, const Action& action)
    : node_(node), device_(status_of(node, action).st_rdev), give_up_(give_up), action_(action) {}

UnforkedFd Asker::ask_around() {
  const std::vector<std::uint64_t> holders = find_holders(device_);
  for (const std::uint64_t holder : holders) {
    if (Clock::now() >= give_up_) break;
    UnforkedFd answer = ask(holder, node_);
    if (is_only_a_path(answer)) answer = ask(holder, answer.get());
    if (answer && !is_only_a_path(answer)) return answer;
  }
  if (!holders.empty()) patience_ = std::min(2 * patience_, std::chrono::milliseconds(500));
  return {};
}

UnforkedFd Asker::ask(std::uint64_t holder, int node) {
  const Badge badge(node, LockSpace::askers, action_);
  if (!badge.connect_to(holder)) return {};
  const ucred peer = peer_of(badge.socket());
  const auto note = [&](std::string_view why) {
    obstacle_ = fmt::format("{} {}", name_of(peer), why);
    return UnforkedFd();
  };

  // Nothing is taken from a stranger: even closing a descriptor can block for good.
  const bool vouched = badge.vouches_for_peer(badge.socket());
  if (!vouched && peer.uid != ::geteuid()) {
    return note(
        fmt::format("is of user {} and does not use this device node; use the same node "
                    "or the same user",
                    peer.uid));
  }
  if (!readable_by(badge.socket(), time_after(patience_))) {
    return note("does not answer; it may be stopped");
  }
  UnforkedFd answer(receive_descriptor(badge.socket()));
  if (!answer) return {};  // It is closing.

  const struct stat ours = status_of(node, action_);
  const struct stat theirs = status_of(answer.get(), action_);
  const bool same_node = theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
  if (!is_only_a_path(answer)) {
    if (vouched && same_node) return answer;
  } else if (!same_node && S_ISBLK(theirs.st_mode) && theirs.st_rdev == device_) {
    if (reopen(answer.get(), O_RDWR)) return answer;
    return note(
        fmt::format("uses another device node, which this process cannot open ({}); give "
                    "it access to that node, or use the same one",
                    std::generic_category().message(errno)));
  }
  return note("cannot show that it has the device");
}

}  // namespace headrace::detail
