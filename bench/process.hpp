#pragma once

#include <cstdint>
#include <ctime>
#include <fstream>
#include <string>
#include <string_view>

namespace headrace::bench {

/// A line of /proc/self/status, such as "RssAnon:", in bytes.
inline std::int64_t process_bytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != key) {
  }
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

/// The CPU time of all threads so far.
inline double process_cpu_seconds() {
  timespec used{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

}  // namespace headrace::bench
