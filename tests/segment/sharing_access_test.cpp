// Who can join those who share a device, and what the others get.

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>

#include "segment/block/sharing/badge.hpp"
#include "segment/block/sharing/passing.hpp"
#include "segment/rank.hpp"

namespace headrace::test {
namespace {

using detail::LockSpace;
using detail::UniqueFd;

constexpr uid_t kNobody = 65534;

void must(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
}

/// What comes through a connection: "nothing", "a path", "read-only" or "writable".
std::string what_comes(int connection) {
  pollfd watched{connection, POLLIN, 0};
  if (::poll(&watched, 1, 30'000) != 1) return "no answer";
  const UniqueFd fd = detail::receive_descriptor(connection);
  if (!fd) return "nothing";
  const int flags = ::fcntl(fd.get(), F_GETFL);
  if ((flags & O_PATH) != 0) return "a path";
  return (flags & O_ACCMODE) == O_RDONLY ? "read-only" : "writable";
}

class SharingAccess : public SharingTest {
 protected:
  /// Binds or connects `socket` to a name for the test's device, such as "holder/7".
  int address(decltype(::connect) use, int socket, const std::string& name) const {
    sockaddr_un to{AF_UNIX, {}};
    const std::size_t length =
        fmt::format("headrace/{}:{}/{}", major(device_), minor(device_), name)
            .copy(to.sun_path + 1, sizeof to.sun_path - 1);
    return use(socket, reinterpret_cast<const sockaddr*>(&to),
               static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length));
  }

  UniqueFd socket_named(const std::string& name) const {
    UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    must(address(::bind, socket.get(), name));
    return socket;
  }

  UniqueFd false_holder(int number) const {
    UniqueFd socket = socket_named(fmt::format("holder/{}", number));
    must(::listen(socket.get(), 1000));
    return socket;
  }

  std::uint64_t the_holder() const { return detail::find_holders(device_).at(0); }

  std::string ask_as(const std::string& name) const {
    const UniqueFd socket = socket_named(name);
    must(address(::connect, socket.get(), fmt::format("holder/{}", the_holder())));
    return what_comes(socket.get());
  }

  /// Gives the calling process its own processes, mounts and /proc, and a folder with a node that
  /// nobody else sees.
  void enter_container() const {
    must(::unshare(CLONE_NEWNS | CLONE_NEWPID));
    if (const pid_t inside = ::fork(); inside != 0) {
      ::waitpid(inside, nullptr, 0);
      ::_exit(0);
    }
    must(::mount("", "/", "", MS_REC | MS_PRIVATE, ""));
    must(::mount("proc", "/proc", "proc", 0, ""));
    must(::mount("tmpfs", folder_.path().c_str(), "tmpfs", 0, ""));
    make_node("first");
  }

  const detail::Action action_{"the device", "test"};
};

TEST_F(SharingAccess, ContainersWithOneNetworkShareAndOutliveTheOneWhoseNodeTheyUse) {
  Rank first([&] { enter_container(); });
  const Rank second([&] { enter_container(); });
  const Rank third([&] { enter_container(); });
  ASSERT_EQ(first.ask(open_part(node_, 0)), "ok");
  EXPECT_THAT(second.ask(open_part(node_, 0)), IsBusy("overlaps ?offset=0&size=1048576"));
  ASSERT_EQ(second.ask(open_part(node_, 1)), "ok");
  first.kill();
  EXPECT_EQ(first.answer(), "");
  EXPECT_THAT(third.ask(open_part(node_, 1)), IsBusy("overlaps"));
  ASSERT_EQ(third.ask(open_part(node_, 0)), "ok");
  expect_fills(second, kMiB);
  expect_fills(third, 0);
}

TEST_F(SharingAccess, AProcessInAnotherNetworkIsToldWhyItCannotJoin) {
  const Rank holder;
  const Rank outsider([] { must(::unshare(CLONE_NEWNET)); });
  ASSERT_EQ(holder.ask(open_part(node_, 0)), "ok");
  EXPECT_THAT(outsider.ask(open_part(node_, 1)), IsBusy("in one network namespace"));
}

TEST_F(SharingAccess, AnotherUserJoinsOnlyThroughTheSameNodeAndOnlyIfItMayWriteThat) {
  const Rank holder;
  const Rank plain(become_plain_user);
  ASSERT_EQ(holder.ask(open_part(node_, 0)), "ok");
  for (const mode_t mode : {0600, 0644}) {
    must(::chmod(node_.c_str(), mode));
    EXPECT_THAT(plain.ask(open_part(node_, 1)), ::testing::StartsWith("permission_denied"));
  }
  EXPECT_THAT(plain.ask(open_part(make_node("own", 0600, kNobody), 1)),
              IsBusy("is of user 0 and does not use this device node"));
  must(::chmod(node_.c_str(), 0666));
  ASSERT_EQ(plain.ask(open_part(node_, 1)), "ok");
  expect_fills(plain, kMiB);

  ASSERT_EQ(holder.ask("close"), "ok");
  ASSERT_EQ(holder.ask(open_part(node_, 0)), "ok");
  expect_fills(holder, 0);
}

TEST_F(SharingAccess, AProcessThatMayNotOpenTheHoldersNodeIsToldSo) {
  const Rank holder(become_plain_user);
  const Rank other(become_plain_user);
  const std::string theirs = make_node("theirs", 0600, kNobody);
  const std::string own = make_node("own", 0600, kNobody);
  ASSERT_EQ(holder.ask(open_part(theirs, 0)), "ok");
  must(::chmod(theirs.c_str(), 0400));
  EXPECT_THAT(other.ask(open_part(own, 1)), IsBusy("cannot open (Permission denied)"));
  must(::chmod(theirs.c_str(), 0600));
  ASSERT_EQ(other.ask(open_part(own, 1)), "ok");
  expect_fills(other, kMiB);
}

TEST_F(SharingAccess, OnlyABadgeGetsTheClaimAndThatIsReadOnly) {
  const Rank holder;
  ASSERT_EQ(holder.ask(open_part(node_, 0)), "ok");
  const UniqueFd node(::open(node_.c_str(), O_PATH | O_CLOEXEC));
  const detail::Badge badge(node.get(), LockSpace::askers, action_);
  const UniqueFd reader(::open(node_.c_str(), O_RDONLY | O_CLOEXEC));
  const detail::ByteRange proof =
      detail::write_lock_in(reader.get(), in_space(LockSpace::askers, {0, detail::kLockSpan}))
          .value();
  const std::uint64_t number = proof.offset % detail::kLockSpan;

  // The lock of a badge in every way but that a reader can take it.
  struct flock shared {};
  shared.l_type = F_RDLCK;
  shared.l_start = static_cast<off_t>(in_space(LockSpace::askers, {7, 0}).offset);
  shared.l_len = static_cast<off_t>(proof.size);
  must(::fcntl(reader.get(), F_OFD_SETLK, &shared));

  for (const std::string& name :
       {std::string("asker/7"), fmt::format("asker/0{}", number), fmt::format("asker/{}x", number),
        fmt::format("asker/{}", number + 1), fmt::format("asker/{}", the_holder()),
        fmt::format("asker/{}", the_holder() - detail::kLockSpan)}) {
    const Child stranger([&] {
      become_plain_user();
      return ask_as(name);
    });
    EXPECT_EQ(stranger.outcome(), "nothing") << name;
  }
  EXPECT_EQ(ask_as("asker/8"), "a path");
  ASSERT_TRUE(badge.connect_to(the_holder()));
  EXPECT_EQ(what_comes(badge.socket()), "read-only");
}

TEST_F(SharingAccess, AFalseHolderIsGivenNothingAndIsNotBelieved) {
  const Rank opener;
  const UniqueFd mount_elsewhere(::open(node_.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
  const UniqueFd no_claim(::open(node_.c_str(), O_RDONLY | O_CLOEXEC));
  const UniqueFd other_file(::open(disk_->image().c_str(), O_PATH | O_CLOEXEC));
  const UniqueFd listener = false_holder(1);
  opener.tell(open_part(node_, 0));
  pollfd waiting{listener.get(), POLLIN, 0};
  for (int asked = 0; ::poll(&waiting, 1, asked == 0 ? 30'000 : 1000) == 1; ++asked) {
    const UniqueFd connection(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    detail::send_descriptor(connection.get(), (asked % 2 == 0 ? no_claim : other_file).get());
    ASSERT_EQ(what_comes(connection.get()), "nothing");
  }
  EXPECT_THAT(opener.answer(), IsBusy("cannot show that it has the device"));
}

TEST_F(SharingAccess, SilentImpostorsAndAskersAndAStoppedHolderKeepNobodyFromALiveOne) {
  const Rank stopped;
  const Rank live;
  const Rank late;
  std::vector<UniqueFd> silent;
  const Child stranger([&] {
    become_plain_user();
    for (int number = 0; number < 50; ++number) silent.push_back(false_holder(number));
    return "listening";
  });
  ASSERT_EQ(stranger.outcome(), "listening");
  silent.push_back(false_holder(50));
  ASSERT_EQ(stopped.ask(open_part(node_, 0)), "ok");
  ASSERT_EQ(live.ask(open_part(node_, 1)), "ok");
  stopped.stop();
  for (const std::uint64_t holder : detail::find_holders(device_)) {
    silent.push_back(socket_named(fmt::format("asker/{}", holder)));
    must(address(::connect, silent.back().get(), fmt::format("holder/{}", holder)));
  }
  for (std::uint64_t part = 2; part < 6; ++part) {
    ASSERT_EQ(late.ask(open_part(node_, part)), "ok");
    expect_fills(late, part * kMiB);
    ASSERT_EQ(late.ask("close"), "ok");
  }
}

TEST_F(SharingAccess, AStoppedHolderIsNamedAndKeepsItsRange) {
  const Rank holder;
  const Rank other;
  ASSERT_EQ(holder.ask(open_part(node_, 0)), "ok");
  holder.stop();
  EXPECT_THAT(other.ask(open_part(node_, 1)),
              IsBusy(fmt::format("process {}, does not answer", holder.pid())));
  ::kill(holder.pid(), SIGCONT);
  ASSERT_EQ(other.ask(open_part(node_, 1)), "ok");
  holder.stop();
  EXPECT_THAT(other.ask(open_part(node_, 0)), IsBusy("overlaps"));
  expect_fills(other, kMiB);
}

}  // namespace
}  // namespace headrace::test
