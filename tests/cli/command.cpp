#include "command.hpp"

#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

namespace headrace::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

int checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

std::string read_to_end(int fd) {
  ::lseek(fd, 0, SEEK_SET);
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t got = 0; (got = ::read(fd, block.data(), block.size())) > 0;) {
    text.append(block.data(), got);
  }
  return text;
}

/// Fails a system call of this process whenever one argument has any of `bits` set.
bool fail_call(unsigned call, unsigned argument, unsigned bits, unsigned error) {
  const auto argument_at = static_cast<unsigned>(offsetof(seccomp_data, args) + 8 * argument);
  std::array<sock_filter, 6> code{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, argument_at),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{code.size(), code.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/// Runs between fork and exec, so it does not allocate.
bool enter(const Setting& setting) {
  ::umask(setting.umask);
  // A test that was started in the background, or under nohup, inherits these as ignored.
  for (const int number : {SIGHUP, SIGINT}) std::signal(number, SIG_DFL);
  const rlimit limit{setting.file_size_limit, setting.file_size_limit};
  if (limit.rlim_max != RLIM_INFINITY && ::setrlimit(RLIMIT_FSIZE, &limit) != 0) return false;
  if (setting.like_nfs && !(fail_call(SYS_openat, 2, O_TMPFILE & ~O_DIRECTORY, EOPNOTSUPP) &&
                            fail_call(SYS_renameat2, 4, RENAME_NOREPLACE, EINVAL))) {
    return false;
  }
  if (setting.unprivileged && ::geteuid() == 0 &&
      (::setgroups(0, nullptr) != 0 || ::setgid(kNobody) != 0 || ::setuid(kNobody) != 0)) {
    return false;
  }
  return ::chdir(setting.folder.c_str()) == 0 && ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

json value_at(const std::string& document, const std::string& pointer) {
  return json::parse(document).at(json::json_pointer(pointer));
}

::testing::AssertionResult verdict(bool good, const Exit& exit) {
  return ::testing::AssertionResult(good)
         << "status " << exit.status << "\nout: " << exit.out << "\nerr: " << exit.err;
}

}  // namespace

std::string Exit::text(const std::string& pointer) const { return value_at(out, pointer); }
double Exit::number(const std::string& pointer) const { return value_at(out, pointer); }
bool Exit::flag(const std::string& pointer) const { return value_at(out, pointer); }

::testing::AssertionResult succeeded(const Exit& exit) {
  return verdict(exit.status == 0 && exit.err.empty(), exit);
}

::testing::AssertionResult failed(const Exit& exit, std::string_view code, std::string_view text,
                                  int status) {
  const json error = json::parse(exit.err, nullptr, false);
  return verdict(exit.status == status && exit.out.empty() && error.is_object() &&
                     error.value("code", "") == code &&
                     error.value("message", "").find(text) != std::string::npos,
                 exit);
}

Command::Command(const Arguments& arguments, const Setting& setting)
    : out_(checked(::memfd_create("out", MFD_CLOEXEC), "memfd_create")),
      err_(checked(::memfd_create("err", MFD_CLOEXEC), "memfd_create")) {
  std::vector<const char*> argv{"headrace"};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  argv.push_back(nullptr);
  // Opened here, because an unprivileged user may not be able to reach the build folder.
  const detail::UniqueFd program(
      checked(::open(HEADRACE_COMMAND, O_RDONLY | O_CLOEXEC), HEADRACE_COMMAND));

  pid_ = checked(::fork(), "fork");
  if (pid_ != 0) return;
  ::dup2(setting.out >= 0 ? setting.out : out_.get(), STDOUT_FILENO);
  ::dup2(setting.err >= 0 ? setting.err : err_.get(), STDERR_FILENO);
  if (enter(setting)) ::fexecve(program.get(), const_cast<char**>(argv.data()), environ);
  ::_exit(127);
}

Command::~Command() {
  if (pid_ < 0) return;
  signal(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Command::signal(int number) const {
  if (pid_ > 0) ::kill(pid_, number);
}

std::string Command::wait_for_file_in(const fs::path& folder) const {
  const fs::path real_folder = fs::canonical(folder);
  std::string found;
  wait_until([&] {
    for (const auto& entry : fs::directory_iterator("/proc/" + std::to_string(pid_) + "/fd")) {
      std::error_code closed;
      if (fs::read_symlink(entry, closed).parent_path() != real_folder) continue;
      // The lowest descriptor that is open for writing is the one that made the file, and it stays
      // open. A link's own mode tells how the file was opened.
      const auto mode = fs::symlink_status(entry, closed).permissions();
      if ((mode & fs::perms::owner_write) == fs::perms::none) continue;
      found = entry.path();
      return fs::file_size(found, closed) > 0 && !closed;
    }
    return false;
  });
  return found;
}

Exit Command::wait() {
  int status = 0;
  checked(::waitpid(std::exchange(pid_, -1), &status, 0), "waitpid");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_to_end(out_.get()),
          read_to_end(err_.get())};
}

Exit run(const Arguments& arguments, const Setting& setting) {
  return Command(arguments, setting).wait();
}

void wait_until(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) throw std::runtime_error("waited in vain");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

Terminal::Terminal()
    : controller_(checked(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "posix_openpt")) {
  checked(::unlockpt(controller_.get()), "unlockpt");
  device_ = detail::UniqueFd(checked(
      ::ioctl(controller_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "TIOCGPTPEER"));
}

void Terminal::stop() const { checked(::ioctl(fd(), TCXONC, TCOOFF), "TCOOFF"); }
void Terminal::resume() const { checked(::ioctl(fd(), TCXONC, TCOON), "TCOON"); }

std::string Terminal::output() {
  device_ = {};
  return read_to_end(controller_.get());
}

}  // namespace headrace::test
