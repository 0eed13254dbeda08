#pragma once

#include <span>

#include "cli/bench/submitter.hpp"

namespace headrace::cli {

/// The timed part of a benchmark, from the first submit to the end of the last request.
struct Measurement {
  double seconds = 0;
  /// The whole process's user and system time.
  double cpu_seconds = 0;
  Histogram latencies;
};

/// Runs each submitter on a thread of its own: a short warm-up, and then all together for
/// `seconds`. The first failure stops them all, and is thrown.
Measurement measure(std::span<Submitter> submitters, double seconds);

}  // namespace headrace::cli
