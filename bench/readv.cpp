// The C++ side of bench/python.py: times `readv` on the pieces that it is given.
//
// Usage: bench_readv FILE CACHE LENGTH PIECES. PIECES holds the offsets and then the buffer
// offsets, as 64-bit integers. For each line of input, it reads them all and prints the seconds.

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "headrace/headrace.hpp"

namespace {

using namespace headrace;

void serve(const std::vector<std::string>& arguments) {
  const Engine engine;
  const Segment file = engine.open(arguments[0], Mode::read, {.cache = parse_cache(arguments[1])});
  const std::uint64_t length = parse_size(arguments[2]);
  const Segment list = engine.open(arguments[3]);
  std::vector<std::uint64_t> numbers(list.size() / sizeof(std::uint64_t));
  list.read(numbers.data(), list.size(), 0).wait();
  const std::size_t count = numbers.size() / 2;
  const Pieces pieces{
      std::span(numbers).first(count), {&length, 1}, std::span(numbers).last(count)};
  const Buffer buffer(count * length);

  for (std::string line; std::getline(std::cin, line);) {
    const auto start = std::chrono::steady_clock::now();
    file.readv(buffer.data(), buffer.size(), pieces).wait();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    fmt::print("{}\n", took.count());
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: bench_readv FILE CACHE LENGTH PIECES\n", stderr);
    return 2;
  }
  try {
    serve({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
