#include "observe/meter.hpp"

#include <numeric>

namespace headrace::detail {
namespace {

/// Four for each name, by default. It bounds both memory and what a scraper has to store.
constexpr std::size_t kMaxClosedMeters = 1024;
constexpr double kNanosecond = 1e-9;

std::uint64_t total(const Histogram& histogram) {
  return std::accumulate(histogram.counts.begin(), histogram.counts.end(), std::uint64_t{0});
}

bool is_blank(const Series& series) {
  return series.requests == 0 && series.bytes == 0 && series.fallbacks == 0 && series.mode.empty();
}

}  // namespace

void LiveHistogram::add_to(Histogram& histogram) const {
  for (std::size_t i = 0; i < counts_.size(); ++i) histogram.counts[i] += counts_[i];
  histogram.sum_seconds += sum_ * kNanosecond;
}

void Tally::add_to(Series& series) {
  add(Duration(last_sample_ns), {}, untimed.exchange(0));
  latency.add_to(series.latency);
  queue_time.add_to(series.queue_time);
  series.requests = total(series.latency);
  series.failed_requests += failed_requests;
  series.fallbacks += fallbacks;
  for (const bool bounced : {false, true}) {
    for (const bool cached : {false, true}) {
      const std::uint64_t moved = bytes[bounced ? 1 : 0][cached ? 1 : 0];
      series.bytes += moved;
      series.bounced_bytes += bounced ? moved : 0;
      series.page_cache_bytes += cached ? moved : 0;
    }
  }
}

std::shared_ptr<Meter> Meters::get(const std::string& segment, std::string_view transport) {
  if (!enabled_) return nullptr;
  const std::lock_guard lock(mutex_);
  if (meters_.size() >= fold_at_ + kMaxClosedMeters) fold_closed();
  std::shared_ptr<Meter>& meter = meters_[{segment, std::string(transport)}];
  if (!meter) meter = std::make_shared<Meter>();
  return meter;
}

Metrics Meters::read() const {
  Metrics metrics;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, meter] : meters_) {
    for (const Op op : {Op::read, Op::write}) {
      Series series{key.first, key.second, op};
      if (const std::optional<DirectMode> mode = meter->mode) series.mode = to_string(*mode);
      (*meter)[op].add_to(series);
      if (!is_blank(series)) metrics.series.push_back(std::move(series));
    }
  }
  for (const auto& [key, series] : folded_) {
    if (!is_blank(series)) metrics.series.push_back(series);
  }
  return metrics;
}

void Meters::fold_closed() {
  std::erase_if(meters_, [&](const auto& item) {
    const auto& [key, meter] = item;
    if (meter.use_count() > 1) return false;
    for (const Op op : {Op::read, Op::write}) {
      (*meter)[op].add_to(
          folded_.try_emplace({key.second, op}, Series{"(closed)", key.second, op}).first->second);
    }
    return true;
  });
  fold_at_ = meters_.size();
}

}  // namespace headrace::detail
