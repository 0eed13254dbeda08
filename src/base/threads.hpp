#pragma once

#include <functional>
#include <thread>

namespace headrace::detail {

/// Starts a named thread that takes none of the application's signals. It runs on the CPUs of the
/// process, not those of the thread that happens to start it, and among them on those of
/// `numa_node` if there are any. Throws `Error` if the system refuses.
std::thread start_thread(const char* name, std::function<void()> body, int numa_node = -1);

/// Numbers the threads that ask, from zero, to spread them over a few slots.
unsigned thread_number();

/// How many threads can run at once, given the process's affinity and its cgroup's quota.
unsigned usable_cpus();

}  // namespace headrace::detail
