#include "cli/bench/measure.hpp"

#include <algorithm>
#include <barrier>
#include <ctime>
#include <exception>
#include <thread>

namespace headrace::cli {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kLongestWarmUpSeconds = 0.2;

struct Instant {
  Clock::time_point wall;
  std::clock_t cpu = 0;
};

Clock::time_point after(Clock::time_point start, double seconds) {
  return start + std::chrono::duration_cast<Clock::duration>(Seconds(seconds));
}

/// Keeps the first exception of many threads.
class Failure {
 public:
  void attempt(const auto& work) {
    try {
      if (!happened_) work();
    } catch (...) {
      if (!happened_.exchange(true)) first_ = std::current_exception();
    }
  }

  const std::atomic<bool>& happened() const { return happened_; }

  /// Call once the threads have ended.
  void rethrow() const {
    if (first_) std::rethrow_exception(first_);
  }

 private:
  std::atomic<bool> happened_ = false;
  std::exception_ptr first_;
};

}  // namespace

Measurement measure(std::span<Submitter> submitters, double seconds) {
  // The threads meet before and after the timed part, with nothing in flight.
  Instant previous;
  Instant latest;
  std::barrier meeting(std::ssize(submitters), [&]() noexcept {
    previous = latest;
    latest = {Clock::now(), std::clock()};
  });
  Failure failure;
  const auto work = [&](Submitter& submitter) {
    const double warm_up = std::min(seconds / 10, kLongestWarmUpSeconds);
    failure.attempt([&] { submitter.run(after(Clock::now(), warm_up), failure.happened()); });
    meeting.arrive_and_wait();
    failure.attempt([&] { submitter.run(after(latest.wall, seconds), failure.happened()); });
    meeting.arrive_and_wait();
  };

  std::vector<std::thread> threads;
  failure.attempt([&] {
    for (Submitter& other : submitters.subspan(1)) threads.emplace_back(work, std::ref(other));
  });
  // Threads that could not be started must not be waited for.
  for (std::size_t i = threads.size() + 1; i < submitters.size(); ++i) meeting.arrive_and_drop();
  work(submitters.front());
  for (std::thread& thread : threads) thread.join();
  failure.rethrow();

  Measurement measurement;
  measurement.seconds = Seconds(latest.wall - previous.wall).count();
  measurement.cpu_seconds = static_cast<double>(latest.cpu - previous.cpu) / CLOCKS_PER_SEC;
  for (const Submitter& submitter : submitters) measurement.latencies.merge(submitter.latencies());
  return measurement;
}

}  // namespace headrace::cli
