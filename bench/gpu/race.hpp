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

struct Rival {
  Runner runner;
  /// The ratio that Headrace must reach, or 0 if this rival is only for information.
  double target = 0;
};

/// Runs Headrace and its rivals in turn, several times, and prints the median of each ratio.
void race(const std::string& title, const Runner& ours, const std::vector<Rival>& rivals);

}  // namespace headrace::bench
