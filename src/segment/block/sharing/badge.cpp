#include "segment/block/sharing/badge.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <random>
#include <set>

namespace headrace::detail {
namespace {

/// Well short of a span, so that no badge's lock reaches into the next one.
constexpr std::uint64_t kMaxNumber = kLockSpan / 2;

std::string prefix_for(dev_t device, LockSpace role) {
  return fmt::format("headrace/{}:{}/{}/", major(device), minor(device),
                     role == LockSpace::holders ? "holder" : "asker");
}

/// Each number has one spelling, or another socket could take a second name for the same lock.
std::optional<std::uint64_t> number_in(std::string_view name, const std::string& prefix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  std::uint64_t number = 0;
  std::from_chars(name.begin(), name.end(), number);
  if (number > kMaxNumber || name != std::to_string(number)) return std::nullopt;
  return number;
}

/// An address in the abstract namespace, where names begin with a zero byte and die with sockets.
class Address {
 public:
  Address() = default;
  explicit Address(std::string_view name) : size(kNameAt + static_cast<socklen_t>(name.size())) {
    name.copy(address_.sun_path + 1, name.size());
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&address_); }

  std::string_view name() const {
    if (size < kNameAt || address_.sun_path[0] != '\0') return {};
    return {address_.sun_path + 1, size - kNameAt};
  }

  socklen_t size = sizeof(sockaddr_un);

 private:
  static constexpr socklen_t kNameAt = offsetof(sockaddr_un, sun_path) + 1;

  sockaddr_un address_{AF_UNIX, {}};
};

}  // namespace

Badge::Badge(int node, LockSpace role, const Action& action)
    : device_(status_of(node, action).st_rdev), role_(role) {
  locker_ = UnforkedFd(reopen(node, O_WRONLY));
  action.check(locker_.get());
  const auto check = [&](int result, const char* what) {
    if (result >= 0) return;
    const Error cause = Error::from_errno(errno, what);
    action.refuse(cause.code(), cause.what(), cause.system_errno());
  };
  struct stat network {};
  check(::stat("/proc/thread-self/ns/net", &network), "finding its network namespace");
  network_ = network.st_ino;

  std::random_device entropy;
  const std::uint64_t number = std::uniform_int_distribution<std::uint64_t>(0, kMaxNumber)(entropy);
  socket_ = UnforkedFd(UniqueFd(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  check(socket_.get(), "making a local socket to share it through");
  Address address(prefix_for(device_, role) + std::to_string(number));
  check(::bind(socket_.get(), address.get(), address.size), "naming a socket to share it through");

  // Only while the name is taken, here and in the destructor.
  if (try_lock(locker_.get(), lock_for(role, number))) return;
  if (errno != EAGAIN) action.fail(errno);
  action.refuse(Code::busy, "another program has locked all of it; see lslocks", EBUSY);
}

Badge::~Badge() { unlock_all(locker_.get()); }

bool Badge::connect_to(std::uint64_t holder) const {
  Address address(prefix_for(device_, LockSpace::holders) + std::to_string(holder));
  return ::connect(socket_.get(), address.get(), address.size) == 0;
}

bool Badge::vouches_for_peer(int connection) const {
  const LockSpace role = role_ == LockSpace::holders ? LockSpace::askers : LockSpace::holders;
  Address peer;
  if (::getpeername(connection, peer.get(), &peer.size) != 0) return false;
  const std::optional<std::uint64_t> number = number_in(peer.name(), prefix_for(device_, role));
  if (!number) return false;
  const ByteRange wanted = lock_for(role, *number);
  const std::optional<ByteRange> found = write_lock_in(locker_.get(), wanted);
  return found && found->offset == wanted.offset && found->size == wanted.size;
}

/// A name is unique only within a network namespace, so the lock's length says which that is.
ByteRange Badge::lock_for(LockSpace role, std::uint64_t number) const {
  return in_space(role, {number, network_});
}

std::vector<std::uint64_t> find_holders(dev_t device) {
  const std::string prefix = " @" + prefix_for(device, LockSpace::holders);
  std::set<std::uint64_t> found;  // A holder's connections are listed under its name too.
  std::ifstream sockets("/proc/thread-self/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    const std::size_t at = std::min(line.find(prefix), line.size());
    if (const auto number = number_in(std::string_view(line).substr(at), prefix)) {
      found.insert(*number);
    }
  }
  std::vector<std::uint64_t> holders(found.begin(), found.end());
  std::shuffle(holders.begin(), holders.end(), std::random_device());
  return holders;
}

}  // namespace headrace::detail
