#pragma once

#include <cstdio>
#include <cstdlib>

namespace headrace::test {

/// Stops the fuzzer, which then saves the input.
inline void require(bool holds, const char* invariant) {
  if (holds) return;
  std::fprintf(stderr, "broken invariant: %s\n", invariant);
  std::abort();
}

}  // namespace headrace::test
