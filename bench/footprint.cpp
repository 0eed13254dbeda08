// What a queued request costs in memory and in time to submit, and what an idle engine costs.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <random>
#include <thread>

#include "headrace/headrace.hpp"
#include "process.hpp"

namespace {

using namespace headrace;
using namespace std::chrono_literals;

constexpr std::uint64_t kRequests = 1'000'000;
constexpr std::uint64_t kLength = 512;

void run(const std::string& path) {
  const Engine engine;
  // Every other slot, so that no two requests merge.
  const Segment file =
      engine.open(path, Mode::create, {.size = 2 * kRequests * kLength, .cache = Cache::bypass});
  std::filesystem::remove(path);
  const Buffer memory(kRequests * kLength);
  std::fill_n(memory.data(), memory.size(), std::byte{1});

  std::vector<std::uint64_t> offsets(kRequests);
  for (std::uint64_t i = 0; i < kRequests; ++i) offsets[i] = i * kLength;
  std::vector<std::uint64_t> places = offsets;
  std::mt19937_64 random(1);
  std::shuffle(places.begin(), places.end(), random);
  std::shuffle(offsets.begin(), offsets.end(), random);
  for (std::uint64_t& offset : offsets) offset *= 2;

  const std::int64_t before = bench::process_bytes("VmRSS:");
  const auto start = std::chrono::steady_clock::now();
  const Batch batch = file.readv(memory.data(), memory.size(), {offsets, {&kLength, 1}, places});
  const auto submitting = std::chrono::steady_clock::now() - start;
  const std::int64_t queued = bench::process_bytes("VmRSS:") - before;
  batch.wait();
  const std::int64_t peak = bench::process_bytes("VmHWM:") - before;
  const auto each = static_cast<std::int64_t>(kRequests);
  fmt::print(
      "A million scattered requests: {} bytes each while queued, {} at the peak (target 128); "
      "{} ns each to submit\n",
      queued / each, peak / each, submitting / 1ns / each);

  file.read(memory.data(), kLength, 0).wait();
  std::this_thread::sleep_for(100ms);
  const double cpu = bench::process_cpu_seconds();
  std::this_thread::sleep_for(2s);
  fmt::print("Idle for 2 s: {:.0f} us of CPU, this thread's own sleep included\n",
             (bench::process_cpu_seconds() - cpu) * 1e6);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: bench_footprint FOLDER\n", stderr);
    return 2;
  }
  try {
    run(std::filesystem::path(argv[1]) / "headrace-footprint.bin");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
