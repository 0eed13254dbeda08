#include "segment/rank.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "headrace/buffer.hpp"

namespace headrace::test {
namespace {

using detail::UniqueFd;

/// Empty once the other end has hung up.
std::string receive(int line) {
  std::array<char, 4096> text{};
  const ssize_t length = ::recv(line, text.data(), text.size(), 0);
  return {text.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
}

void fill(const Segment& segment, std::uint64_t seed) {
  const Bytes data = random_bytes(segment.size(), seed);
  // The first and the last byte alone, so that the sectors at the edges are patched.
  const std::uint64_t last = data.size() - 1;
  segment.write(&data[1], last - 1, 1).wait();
  for (const std::uint64_t at : {std::uint64_t{0}, last}) segment.write(&data[at], 1, at).wait();
  segment.flush();
}

[[noreturn]] void obey(int line) {
  const Engine engine;
  const Buffer page(4 * kKiB);
  std::optional<Segment> segment;
  for (std::string order; !(order = receive(line)).empty();) {
    const std::string argument = order.substr(order.find(' ') + 1);
    std::string answer = "ok";
    try {
      if (order.starts_with("open")) segment = engine.open(argument, Mode::read_write, kOverwrite);
      if (order.starts_with("fill")) fill(segment.value(), std::stoull(argument));
      if (order == "close") segment.reset();
      if (order == "start") {
        answer = segment->info().transport;
        segment->write(page.data(), page.size(), 0).detach();
      }
      if (order == "fork") {
        if (::fork() != 0) continue;  // The child answers, once its handlers have run.
        ::send(line, "ok", 2, MSG_NOSIGNAL);
        receive(line);
        ::_exit(0);
      }
    } catch (const Error& error) {
      answer = fmt::format("{}: {}", to_string(error.code()), error.what());
    }
    ::send(line, answer.data(), answer.size(), MSG_NOSIGNAL);
  }
  ::_exit(0);
}

}  // namespace

Rank::Rank(const std::function<void()>& prepare) {
  std::array<int, 2> ends{};
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), 0);
  line_ = UniqueFd(ends[0]);
  const UniqueFd far_end(ends[1]);
  pid_ = ::fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  [&]() noexcept {
    line_ = {};
    prepare();
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // Not earlier, because a change of user clears it.
    obey(far_end.get());
  }();
}

Rank::~Rank() {
  ::shutdown(line_.get(), SHUT_RDWR);
  kill();
}

void Rank::tell(const std::string& order) const {
  ::send(line_.get(), order.data(), order.size(), MSG_NOSIGNAL);
}

std::string Rank::answer() const { return receive(line_.get()); }

void Rank::kill() {
  if (pid_ < 0) return;
  ::kill(pid_, SIGKILL);
  int status = 0;
  ::waitpid(std::exchange(pid_, -1), &status, 0);
  EXPECT_TRUE(status == 0 || status == SIGKILL) << "a rank ended with wait status " << status;
}

void Rank::stop() const {
  ::kill(pid_, SIGSTOP);
  ::waitpid(pid_, nullptr, WUNTRACED);
}

void SharingTest::make_disk(std::uint32_t sector_bytes) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  if (const auto why = Mount::unavailable()) GTEST_SKIP() << *why;
  disk_.emplace(LoopOptions{.size = expected_.size(), .sector_size = sector_bytes});
  struct stat status {};
  ASSERT_EQ(::stat(disk_->path().c_str(), &status), 0);
  device_ = status.st_rdev;
  nodes_.emplace("tmpfs", folder_.path(), "tmpfs", "mode=755");
  node_ = make_node("first");
}

std::string SharingTest::make_node(const std::string& name, mode_t mode, uid_t owner) const {
  std::string path = folder_ / name;
  EXPECT_EQ(::mknod(path.c_str(), S_IFBLK, device_), 0);
  EXPECT_EQ(::chown(path.c_str(), owner, 0), 0);
  EXPECT_EQ(::chmod(path.c_str(), mode), 0);
  return path;
}

std::string SharingTest::range(const std::string& node, std::uint64_t offset, std::uint64_t size) {
  return fmt::format("block://{}?offset={}&size={}", node, offset, size);
}

bool SharingTest::claimed() const {
  const UniqueFd claim(::open(disk_->path().c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
  return !claim && errno == EBUSY;
}

void SharingTest::expect_fills(const Rank& rank, std::uint64_t offset, std::uint64_t size) {
  EXPECT_EQ(rank.ask(fmt::format("fill {}", ++seed_)), "ok");
  std::ranges::copy(random_bytes(size, seed_), &expected_[offset]);
  EXPECT_TRUE(read_file(disk_->image()) == expected_);
}

}  // namespace headrace::test
