#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "headrace/metrics.hpp"
#include "observe/json_text.hpp"
#include "observe/meter.hpp"

namespace headrace {
namespace {

using Json = nlohmann::ordered_json;

template <class Value>
struct Column {
  const char* name;
  Value Series::*field;
  const char* help;
};

constexpr std::array<Column<std::uint64_t>, 6> kCounters{{
    {"requests", &Series::requests, "Requests that have ended."},
    {"failed_requests", &Series::failed_requests, "Requests that failed or were called off."},
    {"bytes", &Series::bytes, "Bytes moved."},
    {"bounced_bytes", &Series::bounced_bytes, "Bytes moved through a staging chunk."},
    {"page_cache_bytes", &Series::page_cache_bytes, "Bytes moved through the page cache."},
    {"fallbacks", &Series::fallbacks, "Slices that failed over to another transport."},
}};

constexpr std::array<Column<Histogram>, 2> kHistograms{{
    {"latency", &Series::latency, "Time from the submit to the end."},
    {"queue_time", &Series::queue_time, "Time from the submit to the first I/O."},
}};

const char* name_of(Op op) { return op == Op::read ? "read" : "write"; }

/// A label must be UTF-8, and two names must stay two labels. So where a name is not UTF-8, its
/// bytes above ASCII are spelled out.
std::string label_value(const std::string& text) {
  const bool is_utf8 = Json::parse(detail::json_text(text)) == text;
  std::string escaped;
  for (const char byte : text) {
    if (byte == '\n') {
      escaped += "\\n";
    } else if (!is_utf8 && (byte & 0x80) != 0) {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    } else {
      if (byte == '\\' || byte == '"') escaped += '\\';
      escaped += byte;
    }
  }
  return escaped;
}

std::string histogram_lines(const std::string& name, const std::string& labels,
                            const Histogram& histogram) {
  std::string text;
  std::uint64_t count = 0;
  for (std::size_t bucket = 0; bucket < Histogram::kBuckets; ++bucket) {
    const double upper = Histogram::upper_seconds(bucket);
    count += histogram.counts[bucket];
    text += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", name, labels,
                        std::isinf(upper) ? "+Inf" : fmt::to_string(upper), count);
  }
  return text + fmt::format("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", name, labels,
                            histogram.sum_seconds, count);
}

std::string heading(const std::string& name, const char* type, const char* help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

}  // namespace

double Histogram::upper_seconds(std::size_t bucket) {
  return bucket + 1 < kBuckets
             ? static_cast<double>(detail::LiveHistogram::kFirstEnd << bucket) / 1e9
             : INFINITY;
}

std::string Metrics::json() const {
  Json root{{"bucket_upper_seconds", Json::array()}, {"series", Json::array()}};
  for (std::size_t bucket = 0; bucket + 1 < Histogram::kBuckets; ++bucket) {
    root["bucket_upper_seconds"].push_back(Histogram::upper_seconds(bucket));
  }
  for (const Series& each : series) {
    Json item{{"segment", each.segment},
              {"transport", each.transport},
              {"op", name_of(each.op)},
              {"mode", each.mode}};
    for (const auto& counter : kCounters) item[counter.name] = each.*counter.field;
    for (const auto& column : kHistograms) {
      const Histogram& histogram = each.*column.field;
      item[column.name] = {{"counts", histogram.counts}, {"sum_seconds", histogram.sum_seconds}};
    }
    root["series"].push_back(std::move(item));
  }
  return root.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string Metrics::prometheus() const {
  std::vector<std::string> labels;
  labels.reserve(series.size());
  for (const Series& each : series) {
    labels.push_back(fmt::format(R"(segment="{}",transport="{}",op="{}")",
                                 label_value(each.segment), label_value(each.transport),
                                 name_of(each.op)));
  }
  std::string text;
  for (const auto& counter : kCounters) {
    const std::string name = fmt::format("headrace_{}_total", counter.name);
    text += heading(name, "counter", counter.help);
    for (std::size_t i = 0; i < series.size(); ++i) {
      text += fmt::format("{}{{{}}} {}\n", name, labels[i], series[i].*counter.field);
    }
  }
  for (const auto& column : kHistograms) {
    const std::string name = fmt::format("headrace_{}_seconds", column.name);
    text += heading(name, "histogram", column.help);
    for (std::size_t i = 0; i < series.size(); ++i)
      text += histogram_lines(name, labels[i], series[i].*column.field);
  }
  text +=
      heading("headrace_direct_storage_mode", "gauge", "How the transport reaches an accelerator.");
  for (std::size_t i = 0; i < series.size(); ++i) {
    if (series[i].mode.empty()) continue;
    text += fmt::format("headrace_direct_storage_mode{{{},mode=\"{}\"}} 1\n", labels[i],
                        label_value(series[i].mode));
  }
  return text;
}

std::string detail::json_text(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace headrace
