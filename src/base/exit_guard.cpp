#include "base/exit_guard.hpp"

#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/clock.hpp"
#include "base/fork.hpp"

namespace headrace::detail {
namespace {

std::atomic<bool> exiting = false;
std::atomic<int> calls_in_progress = 0;

}  // namespace

void ExitGuard::install() {
  static const ProcessMark process;
  std::atexit([] {
    if (exiting.exchange(true)) return;
    // Not for ever: a call may be stuck behind a kernel that never ends.
    const Clock::time_point until = time_after(std::chrono::seconds(2));
    while (calls_in_progress > 0 && !process.forked() && Clock::now() < until) {
      std::this_thread::yield();
    }
  });
}

ExitGuard::ExitGuard() : entered_(++calls_in_progress > 0 && !exiting) {}

ExitGuard::~ExitGuard() { --calls_in_progress; }

}  // namespace headrace::detail
