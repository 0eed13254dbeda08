#include "gpu/race.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>

namespace headrace::bench {
namespace {

constexpr int kRounds = 7;

std::vector<double> ratios_of(std::vector<double> rates, const std::vector<double>& others) {
  std::transform(rates.begin(), rates.end(), others.begin(), rates.begin(), std::divides());
  return rates;
}

}  // namespace

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void in_parallel(unsigned threads, const std::function<void(unsigned)>& body) {
  std::vector<std::future<void>> running;
  for (unsigned i = 0; i < threads; ++i) running.push_back(std::async(std::launch::async, body, i));
  for (std::future<void>& each : running) each.get();
}

Runner fastest(const std::vector<Runner>& settings) {
  std::vector<double> rates;
  rates.reserve(settings.size());
  for (const Runner& each : settings) rates.push_back(std::max(each.run(), each.run()));
  return settings.at(std::max_element(rates.begin(), rates.end()) - rates.begin());
}

void race(const std::string& title, const Runner& ours, const std::vector<Rival>& rivals,
          const char* unit) {
  std::vector<double> our_rates;
  std::vector<std::vector<double>> their_rates(rivals.size());
  for (int round = 0; round < kRounds; ++round) {
    our_rates.push_back(ours.run());
    for (std::size_t i = 0; i < rivals.size(); ++i)
      their_rates[i].push_back(rivals[i].runner.run());
  }
  bool out_of_reach = false;
  for (std::size_t i = 0; i + 1 < rivals.size() && rivals.back().is_ceiling; ++i) {
    out_of_reach |= median(ratios_of(their_rates.back(), their_rates[i])) < rivals[i].target;
  }
  fmt::print("{}: {:.2f} {}\n", title, median(our_rates) / 1e9, unit);
  for (std::size_t i = 0; i < rivals.size(); ++i) {
    const std::vector<double> ratios = ratios_of(our_rates, their_rates[i]);
    const auto [least, most] = std::minmax_element(ratios.begin(), ratios.end());
    const Rival& rival = rivals[i];
    const char* verdict = median(ratios) >= rival.target      ? "met"
                          : out_of_reach && !rival.is_ceiling ? "out of this host's reach"
                                                              : "SHORT";
    fmt::print("  {:5.2f} x ({:.2f} to {:.2f}) {}, {:.2f} {}{}\n", median(ratios), *least, *most,
               rival.runner.name, median(their_rates[i]) / 1e9, unit,
               rival.is_ceiling && !out_of_reach
                   ? ""
                   : fmt::format("; target {}: {}", rival.target, verdict));
  }
  std::fflush(stdout);
}

}  // namespace headrace::bench
