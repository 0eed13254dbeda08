// Makes a fixed number of 4 KiB reads, for bench/metrics.py to count the instructions of.

#include <cstdio>
#include <string>
#include <vector>

#include "headrace/headrace.hpp"

int main(int argc, char** argv) {
  using namespace headrace;
  if (argc != 5) {
    std::fputs("usage: bench_requests FILE auto|bypass REQUESTS_IN_A_BATCH BATCHES\n", stderr);
    return 2;
  }
  try {
    constexpr std::uint64_t kLength = 4 * kKiB;
    const Engine engine;
    const Segment file = engine.open(argv[1], Mode::read, {.cache = parse_cache(argv[2])});
    const Buffer memory(parse_size(argv[3]) * kLength);
    std::vector<Request> requests;
    for (std::uint64_t at = 0; at < memory.size(); at += kLength) {
      requests.push_back(Read(file, memory.data() + at, kLength, 2 * at));
    }
    for (std::uint64_t left = parse_size(argv[4]); left > 0; --left) engine.submit(requests).wait();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
