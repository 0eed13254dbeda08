#include "base/threads.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

#include "headrace/error.hpp"

namespace headrace::detail {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kUnlimited = std::numeric_limits<unsigned>::max();

cpu_set_t process_cpus() {
  cpu_set_t cpus{};
  ::sched_getaffinity(::getpid(), sizeof cpus, &cpus);
  return cpus;
}

void move_to(int numa_node) {
  const cpu_set_t allowed = process_cpus();
  cpu_set_t near{};
  for (int cpu = 0; numa_node >= 0 && cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string link = fmt::format("/sys/devices/system/node/node{}/cpu{}", numa_node, cpu);
    if (::access(link.c_str(), F_OK) == 0) CPU_SET(cpu, &near);
  }
  ::sched_setaffinity(0, sizeof allowed, CPU_COUNT(&near) > 0 ? &near : &allowed);
}

/// The quota of one cgroup, in CPUs. Version 2 has both numbers in one file, version 1 in two.
unsigned quota_in(const fs::path& group) {
  long quota = 0;
  long period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<unsigned>((quota + period - 1) / period)
                                 : kUnlimited;
}

unsigned cgroup_quota() {
  unsigned least = kUnlimited;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    fs::path group = fs::path("/sys/fs/cgroup") / controllers;
    least = std::min(least, quota_in(group));
    for (const fs::path& child : fs::path(path).relative_path()) {
      least = std::min(least, quota_in(group /= child));
    }
  }
  return least;
}

/// A new thread inherits the signal mask of the one that starts it.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    ::sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) ::sigdelset(&blocked, fault);
    ::pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body, int numa_node) {
  const SignalsBlocked blocked;
  try {
    return std::thread([name, numa_node, body = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      move_to(numa_node);
      body();
    });
  } catch (const std::system_error& error) {
    throw Error::from_errno(error.code().value(), "cannot start a thread");
  }
}

unsigned thread_number() {
  static std::atomic<unsigned> threads_seen = 0;
  thread_local const unsigned number = threads_seen++;
  return number;
}

unsigned usable_cpus() {
  const cpu_set_t cpus = process_cpus();
  return std::max(1U, std::min(static_cast<unsigned>(CPU_COUNT(&cpus)), cgroup_quota()));
}

}  // namespace headrace::detail
