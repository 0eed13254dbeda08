#include "gpu/race.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>

namespace headrace::bench {
namespace {

constexpr int kRounds = 7;

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace

void in_parallel(unsigned threads, const std::function<void(unsigned)>& body) {
  std::vector<std::future<void>> running;
  for (unsigned i = 0; i < threads; ++i) running.push_back(std::async(std::launch::async, body, i));
  for (std::future<void>& each : running) each.get();
}

Runner fastest(const std::vector<Runner>& settings) {
  std::vector<double> rates;
  for (const Runner& each : settings) rates.push_back(std::max(each.run(), each.run()));
  return settings.at(std::max_element(rates.begin(), rates.end()) - rates.begin());
}

void race(const std::string& title, const Runner& ours, const std::vector<Rival>& rivals) {
  std::vector<double> our_rates;
  std::vector<std::vector<double>> their_rates(rivals.size());
  for (int round = 0; round < kRounds; ++round) {
    our_rates.push_back(ours.run());
    for (std::size_t i = 0; i < rivals.size(); ++i)
      their_rates[i].push_back(rivals[i].runner.run());
  }
  fmt::print("{}: {:.2f} GB/s\n", title, median(our_rates) / 1e9);
  for (std::size_t i = 0; i < rivals.size(); ++i) {
    std::vector<double> ratios(kRounds);
    std::transform(our_rates.begin(), our_rates.end(), their_rates[i].begin(), ratios.begin(),
                   std::divides());
    const auto [least, most] = std::minmax_element(ratios.begin(), ratios.end());
    const double target = rivals[i].target;
    fmt::print("  {:5.2f} x ({:.2f} to {:.2f}) {}, {:.2f} GB/s{}\n", median(ratios), *least, *most,
               rivals[i].runner.name, median(their_rates[i]) / 1e9,
               target == 0 ? ""
                           : fmt::format("; target {}: {}", target,
                                         median(ratios) >= target ? "met" : "SHORT"));
  }
  std::fflush(stdout);
}

}  // namespace headrace::bench
