#include "segment/system.hpp"

#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <system_error>

#include "base/unique_fd.hpp"
#include "headrace/error.hpp"

namespace headrace::test {
namespace {

using detail::UniqueFd;

void must(std::int64_t result, const std::string& what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
}

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    must(::pipe2(ends.data(), O_CLOEXEC), "pipe");
    out = UniqueFd(ends[0]);
    in = UniqueFd(ends[1]);
  }

  /// `text` must fit in the pipe.
  void send_and_close(const std::string& text) {
    must(::write(in.get(), text.data(), text.size()), "write to a pipe");
    in = {};
  }

  UniqueFd out;
  UniqueFd in;
};

std::string outcome_of(const std::function<std::string()>& work) {
  try {
    return work();
  } catch (const Error& error) {
    return std::string(to_string(error.code())) + ": " + error.what();
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

void run_tool(std::vector<std::string> arguments, const std::string& input) {
  // A plain user's PATH lacks the folders of the disk tools.
  arguments.insert(arguments.begin(), {"/usr/bin/env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"});
  std::vector<char*> argv(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
  Pipe pipe;
  pipe.send_and_close(input);

  const pid_t pid = ::fork();
  must(pid, "fork");
  if (pid == 0) {
    ::dup2(pipe.out.get(), STDIN_FILENO);
    ::execv(argv[0], argv.data());
    ::_exit(127);
  }
  int status = 0;
  must(::waitpid(pid, &status, 0), "wait");
  if (status != 0) throw std::runtime_error(arguments[2] + " failed, or is not installed");
}

void write_at(const std::string& path, std::uint64_t offset, std::span<const std::byte> data) {
  const UniqueFd file(::open(path.c_str(), O_WRONLY | O_SYNC | O_CLOEXEC));
  must(file.get(), path);
  must(::pwrite(file.get(), data.data(), data.size(), static_cast<off_t>(offset)), path);
}

std::size_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

void become_plain_user() {
  constexpr uid_t kNobody = 65534;
  if (::geteuid() != 0) return;
  must(::setgroups(0, nullptr), "setgroups");
  must(::setgid(kNobody), "setgid");
  must(::setuid(kNobody), "setuid");
}

void fail_all_reads() {
  std::array<sock_filter, 5> filter = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_read, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pread64, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EIO),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  must(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
  must(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

std::optional<std::string> Mount::unavailable() {
  static const int cause =
      ::unshare(CLONE_NEWNS) == 0 && ::mount("", "/", "", MS_REC | MS_SLAVE, "") == 0 ? 0 : errno;
  if (cause == 0) return std::nullopt;
  return "cannot make a mount namespace: " + std::generic_category().message(cause);
}

Mount::Mount(const std::string& source, std::string target, const std::string& type,
             const std::string& options)
    : target_(std::move(target)) {
  if (const auto why = unavailable()) throw std::runtime_error(*why);
  std::filesystem::create_directories(target_);
  must(::mount(source.c_str(), target_.c_str(), type.c_str(), 0, options.c_str()),
       "mount " + source);
}

Mount::~Mount() { ::umount2(target_.c_str(), MNT_DETACH); }

Child::Child(const std::function<std::string()>& work) {
  Pipe pipe;
  pid_ = ::fork();
  must(pid_, "fork");
  if (pid_ == 0) {
    const std::string outcome = outcome_of(work);
    // Not earlier, because a change of user clears it.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    pipe.send_and_close(outcome);
    while (true) ::pause();
  }
  pipe.in = {};
  std::array<char, 4096> text{};
  const ssize_t length = ::read(pipe.out.get(), text.data(), text.size());
  outcome_ = length > 0 ? std::string(text.data(), length) : "the child died";
}

Child::~Child() {
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

}  // namespace headrace::test
