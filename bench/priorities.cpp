// The latency of urgent reads beside writes that would fill the device, with and without
// priorities.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <future>
#include <random>
#include <thread>

#include "headrace/headrace.hpp"

namespace {

using namespace headrace;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::uint64_t kSpan = kGiB;
constexpr std::uint64_t kWriteBytes = 128 * kMiB;
constexpr std::uint64_t kReadBytes = 64 * kKiB;
constexpr auto kRoundTime = 1500ms;
constexpr int kRounds = 7;

struct Sample {
  double p50_us;
  double p99_us;
  double write_rate;
};

double percentile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(static_cast<double>(values.size() - 1) * fraction)];
}

/// Keeps two large writes in flight, and gives their rate.
double write_until(const std::atomic<bool>& stop, const Segment& segment, const Buffer& source,
                   Priority priority) {
  const auto start = Clock::now();
  std::array<Batch, 2> writes;
  std::uint64_t count = 0;
  for (; !stop; ++count) {
    writes[count % 2].wait();
    writes[count % 2] = segment.write(source.data(), kWriteBytes, count * kWriteBytes % (kSpan / 2),
                                      {.priority = priority});
  }
  for (const Batch& write : writes) write.wait();
  return static_cast<double>(count * kWriteBytes) /
         std::chrono::duration<double>(Clock::now() - start).count();
}

/// Each round has a new engine, which has to find its windows anew.
Sample round(const std::string& name, const Buffer& source, bool priorities) {
  const Engine engine;
  const Segment segment =
      engine.open(name, Mode::read_write, {.overwrite = true, .cache = Cache::bypass});
  std::atomic<bool> stop = false;
  auto writing = std::async(std::launch::async, [&] {
    return write_until(stop, segment, source, priorities ? Priority::low : Priority::normal);
  });
  const std::shared_ptr<void> stopper(nullptr, [&](void*) { stop = true; });

  const Buffer target(kReadBytes);
  std::mt19937_64 random(1);
  std::vector<double> latencies;
  for (const auto end = Clock::now() + kRoundTime; Clock::now() < end;
       std::this_thread::sleep_for(500us)) {
    const std::uint64_t offset = kSpan / 2 + random() % (kSpan / 2 / kReadBytes) * kReadBytes;
    const auto start = Clock::now();
    segment
        .read(target.data(), kReadBytes, offset,
              {.priority = priorities ? Priority::high : Priority::normal})
        .wait();
    latencies.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  stop = true;
  return {percentile(latencies, 0.5), percentile(latencies, 0.99), writing.get()};
}

void race(const std::string& name) {
  const Buffer source(kWriteBytes);
  std::fill_n(source.data(), source.size(), std::byte{1});
  {
    const Engine engine;
    const Segment segment = engine.open(name, Mode::read_write, {.cache = Cache::bypass});
    for (std::uint64_t at = 0; at < kSpan; at += kWriteBytes)
      segment.write(source.data(), kWriteBytes, at).wait();
    segment.flush();
  }
  std::vector<double> gains;
  std::vector<double> kept;
  for (int i = 0; i < kRounds; ++i) {
    const Sample without = round(name, source, false);
    const Sample with = round(name, source, true);
    fmt::print("  p50 {:.0f} -> {:.0f} us, p99 {:.0f} -> {:.0f} us, writes {:.2f} -> {:.2f} GB/s\n",
               without.p50_us, with.p50_us, without.p99_us, with.p99_us, without.write_rate / 1e9,
               with.write_rate / 1e9);
    gains.push_back(without.p99_us / with.p99_us);
    kept.push_back(with.write_rate / without.write_rate);
  }
  fmt::print(
      "With priorities p99 is {:.1f} times better (target 5), and the writes keep {:.2f} of their "
      "rate (target 0.7)\n",
      percentile(gains, 0.5), percentile(kept, 0.5));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs(
        "usage: bench_priorities FOLDER|block:///dev/SCRATCH\nIt makes a 1 GiB file, or overwrites "
        "that much of the device.\n",
        stderr);
    return 2;
  }
  try {
    const std::string name = argv[1];
    if (SegmentName::parse(name).kind != SegmentKind::file) {
      race(name);
      return 0;
    }
    const std::string path = std::filesystem::path(name) / "headrace-priorities.bin";
    Engine().open(path, Mode::create, {.size = kSpan});
    const std::shared_ptr<void> remover(nullptr, [&](void*) { std::remove(path.c_str()); });
    race(path);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
