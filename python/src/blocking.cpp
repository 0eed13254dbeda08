#include "blocking.hpp"

#include <unistd.h>

#include <future>
#include <thread>
#include <utility>

#include "headrace/error.hpp"

namespace headrace::python {

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // Before 3.14, Python ends a daemon thread that wants the GIL during exit with pthread_exit.
    // Unwinding from here would abort the process.
    for (;;) ::pause();
  }
}

void run_interruptibly(std::function<void()> call) {
  // Moved out first, so that what it owns is released before the caller goes on.
  std::packaged_task<void()> task(
      [call = std::move(call)]() mutable { std::exchange(call, {})(); });
  std::future<void> outcome = task.get_future();
  std::thread thread;
  try {
    thread = std::thread(std::move(task));
  } catch (const std::system_error& error) {
    throw Error::from_errno(error.code().value(), "cannot start a thread");
  }
  try {
    wait_interruptibly([&](std::chrono::nanoseconds time) {
      return outcome.wait_for(time) == std::future_status::ready;
    });
  } catch (const nanobind::python_error&) {
    thread.detach();
    throw;
  }
  thread.join();
  outcome.get();
}

}  // namespace headrace::python
