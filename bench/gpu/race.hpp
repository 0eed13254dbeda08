#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace headrace::bench {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// One way to do a job. `run` does it once, and returns bytes a second.
struct Runner {
  std::string name;
  std::function<double()> run;
};

template <class Work>
double rate_of(std::uint64_t bytes, Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  return static_cast<double>(bytes) / took.count();
}

/// Runs `body(0)` to `body(threads - 1)` at once, and passes on what they throw.
void in_parallel(unsigned threads, const std::function<void(unsigned)>& body);

/// The one with the best of two runs.
Runner fastest(const std::vector<Runner>& settings);

double median(std::vector<double> values);

struct Rival {
  Runner runner;
  /// The ratio that Headrace must reach.
  double target = 0;
  /// It shows what the host can do at best. If it misses a rival's target itself, its own target
  /// counts in place of that one, and otherwise not.
  bool is_ceiling = false;
};

/// Runs Headrace and its rivals in turn, several times, and prints the median of each ratio. Only
/// the last rival may be a ceiling.
void race(const std::string& title, const Runner& ours, const std::vector<Rival>& rivals,
          const char* unit = "GB/s");

}  // namespace headrace::bench
