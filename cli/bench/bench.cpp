#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "cli/bench/measure.hpp"
#include "cli/bench/target.hpp"
#include "cli/commands.hpp"
#include "cli/signal_cleanup.hpp"

namespace headrace::cli {
namespace {

constexpr std::uint64_t kMaxBytesInFlight = 8 * kGiB;
constexpr std::uint64_t kMaxRequestsInFlight = 1 << 20;
/// Verification goes on until it has compared this many requests, or this many bytes.
constexpr std::uint64_t kVerifyRequests = 256;
constexpr std::uint64_t kVerifyBytes = 64 * kMiB;

struct Outcome {
  /// The segment's name, or where the temporary file was.
  std::string target;
  std::uint64_t segment_size = 0;
  std::uint64_t batch = 0;
  Measurement measurement;
  std::string transport;
  Buffering buffering = Buffering::none;
  std::uint64_t verified_requests = 0;
};

void check_limits(const BenchSettings& settings) {
  const std::uint64_t requests = std::uint64_t{settings.threads} * settings.depth;
  if (requests > kMaxRequestsInFlight || settings.size > kMaxBytesInFlight / requests) {
    throw UsageError(fmt::format(
        "{} requests of {} in flight are past the limit of {} requests and {}; lower --depth, "
        "--size or --threads",
        requests, format_size(settings.size), kMaxRequestsInFlight,
        format_size(kMaxBytesInFlight)));
  }
  if (settings.batch > settings.depth) {
    throw UsageError(
        fmt::format("--batch {} is more than --depth {}", settings.batch, settings.depth));
  }
  if (settings.file_size && *settings.file_size < settings.size) {
    throw UsageError(fmt::format("--file-size of {} bytes has no room for one request of {}",
                                 *settings.file_size, settings.size));
  }
}

Workload plan(const BenchSettings& settings, const Segment& segment, const Buffer& buffer) {
  const Op op = settings.op == "read" ? Op::read : Op::write;
  std::uint64_t batch = settings.batch != 0 ? settings.batch : std::max(settings.depth / 4, 1U);
  // If a file has shrunk since it was checked, the first request reports that.
  const std::uint64_t blocks = std::max<std::uint64_t>(segment.size() / settings.size, 1);
  // Each write of a batch needs a block of its own.
  if (op == Op::write) batch = std::min(batch, blocks);
  return {
      &segment, &buffer, op, settings.size, blocks, settings.depth, static_cast<unsigned>(batch)};
}

/// The reference is read by the plainest route, on an engine that shares nothing with the other.
std::uint64_t verify(std::span<Submitter> submitters, const Workload& workload) {
  const Engine engine({.transports = {"posix"}});
  const Segment reference =
      engine.open(workload.segment->name(), Mode::read, {.cache = Cache::bypass});
  const std::uint64_t wanted = std::min(kVerifyRequests, kVerifyBytes / workload.size);
  std::uint64_t compared = 0;
  for (Submitter& submitter : submitters) {
    compared += submitter.verify(reference, std::max<std::uint64_t>(wanted / submitters.size(), 1));
  }
  return compared;
}

Outcome run_on(const Segment& segment, const Buffer& buffer, const BenchSettings& settings) {
  const Workload workload = plan(settings, segment, buffer);
  std::vector<Submitter> submitters;
  submitters.reserve(settings.threads);
  for (unsigned i = 0; i < settings.threads; ++i) submitters.emplace_back(workload, i);

  Outcome outcome;
  outcome.target = segment.name();
  outcome.segment_size = segment.size();
  outcome.batch = workload.batch;
  outcome.measurement = measure(submitters, settings.seconds);
  for (const Submitter& submitter : submitters) {
    for (const Result& result : submitter.last_results()) {
      outcome.transport = result.transport;
      if (result.buffering != Buffering::none) outcome.buffering = result.buffering;
    }
  }
  if (settings.verify) outcome.verified_requests = verify(submitters, workload);
  if (workload.op == Op::write) segment.flush();
  return outcome;
}

Outcome run_on_temporary_file(const Engine& engine, const Buffer& buffer,
                              const BenchSettings& settings) {
  const std::string folder = settings.dir.empty() ? default_folder().string() : settings.dir;
  const std::string label = "a temporary file in " + folder;
  const SignalCleanup cleanup;
  TempFile file(folder, S_IRUSR | S_IWUSR, label);
  file.remove_name();
  try {
    Outcome outcome = run_on(open_filled(engine, file, settings), buffer, settings);
    outcome.target = label;
    return outcome;
  } catch (const Error& error) {
    throw file.relabel(error);
  }
}

Report report(const BenchSettings& settings, const Outcome& outcome) {
  const auto& [seconds, cpu_seconds, latencies] = outcome.measurement;
  const std::uint64_t ops = latencies.total();
  const double ops_per_second = static_cast<double>(ops) / seconds;
  const double bytes_per_second = ops_per_second * static_cast<double>(settings.size);
  const double p50_us = static_cast<double>(latencies.percentile(50)) / 1000;
  const double p99_us = static_cast<double>(latencies.percentile(99)) / 1000;
  const bool buffered = outcome.buffering != Buffering::none;
  const std::string buffering(to_string(outcome.buffering));

  std::string text =
      row("Segment", fmt::format("{} ({})", outcome.target, format_size(outcome.segment_size)));
  text += row("Work", fmt::format("random {}s of {}, {} memory, depth {}, batch {}, threads {}",
                                  settings.op, format_size(settings.size), settings.memory,
                                  settings.depth, outcome.batch, settings.threads));
  text += row("Route", fmt::format("{}, {}", outcome.transport,
                                   buffered ? "page cache (" + buffering + ")" : "direct I/O"));
  text += row("Throughput",
              fmt::format("{}, {:.0f} requests/s", format_rate(bytes_per_second), ops_per_second));
  text += row("Latency", fmt::format("p50 {:.1f} us, p99 {:.1f} us", p50_us, p99_us));
  text += row("CPU", fmt::format("{:.2f} s in {:.2f} s", cpu_seconds, seconds));
  if (settings.verify)
    text += row("Verified", fmt::format("{} requests", outcome.verified_requests));

  return {{{"bytes_per_second", bytes_per_second},
           {"ops_per_second", ops_per_second},
           {"cpu_seconds", cpu_seconds},
           {"latency_p50_us", p50_us},
           {"latency_p99_us", p99_us},
           {"transport", outcome.transport},
           {"seconds", seconds},
           {"bytes", ops * settings.size},
           {"ops", ops},
           {"page_cache_used", buffered},
           {"buffering", buffering},
           {"verified", settings.verify},
           {"verified_requests", outcome.verified_requests},
           {"segment", outcome.target},
           {"segment_size", outcome.segment_size},
           {"op", settings.op},
           {"size", settings.size},
           {"depth", settings.depth},
           {"batch", outcome.batch},
           {"threads", settings.threads},
           {"memory", settings.memory},
           {"cache", settings.cache},
           {"registered", !settings.no_register}},
          text};
}

}  // namespace

Report bench(const BenchSettings& settings) {
  check_limits(settings);
  const Engine engine(settings.engine);
  std::optional<Segment> existing;
  if (!settings.segment.empty()) existing = open_existing(engine, settings);

  const Buffer buffer(settings.size * settings.depth * settings.threads, settings.memory);
  // Also for reads, so that no page is first touched while the clock runs.
  fill_random(buffer, 0, buffer.size());
  const Registration registration =
      settings.no_register ? nullptr : engine.register_memory(buffer.data(), buffer.size());
  return report(settings, existing ? run_on(*existing, buffer, settings)
                                   : run_on_temporary_file(engine, buffer, settings));
}

}  // namespace headrace::cli
