#include <fmt/core.h>

#include "cli/commands.hpp"
#include "headrace/buffer.hpp"

namespace headrace::cli {
namespace {

/// One line for each value, with the label on the first.
std::string rows(std::string_view label, const std::vector<std::string>& values,
                 std::string_view if_none) {
  if (values.empty()) return row(label, if_none);
  std::string text;
  for (const std::string& value : values) text += row(text.empty() ? label : "", value);
  return text;
}

std::string row_if_known(std::string_view label, const std::string& value) {
  return value.empty() ? "" : row(label, value);
}

std::string describe_device(const SegmentInfo& info) {
  std::string text = row_if_known("Model", info.model) + row_if_known("Serial", info.serial);
  text += row("Identity", info.stable_id.empty() ? "none that outlasts a boot" : info.stable_id);
  text += row_if_known("Transport", info.nvme_transport);
  text += row_if_known("Subsystem", info.nvme_subsystem);
  if (!info.nvme_subsystem.empty()) text += rows("Paths", info.nvme_paths, "none");
  text += row("NUMA node", info.numa_node ? std::to_string(*info.numa_node) : "unknown");
  if (!info.discard_zeroes) text += row("Discard", "leaves unspecified bytes, not zeros");
  text += rows("Holders", info.holders, "none");
  text += rows("In use", info.users, "no");
  return text + rows("Contents", info.signatures, "no known signature");
}

Field::Value or_null(const std::string& text) {
  return text.empty() ? Field::Value() : Field::Value(text);
}

Field::Value or_null(std::optional<std::uint64_t> number) {
  return number ? Field::Value(*number) : Field::Value();
}

std::string describe_volume(const SegmentInfo& info) {
  std::vector<std::string> members;
  members.reserve(info.members.size());
  for (const SegmentInfo& member : info.members) {
    members.push_back(fmt::format("{}, {}, through {}{}", member.name, format_size(member.size),
                                  member.transport,
                                  member.stable_id.empty() ? "" : ", " + member.stable_id));
  }
  return row("Layout", info.stripe == 0 ? "joined" : "stripes of " + format_size(info.stripe)) +
         rows("Members", members, "") + rows("In use", info.users, "no") +
         rows("Contents", info.signatures, "no known signature");
}

std::string describe_route(std::string_view label, const std::string& transport,
                           const std::vector<RouteChoice>& route) {
  std::string text = row(label, transport);
  for (const RouteChoice& choice : route) {
    if (choice.passed_over_because.empty()) continue;
    text += row("", fmt::format("not {}: {}", choice.transport, choice.passed_over_because));
  }
  return text;
}

std::vector<Record> route_records(const std::vector<RouteChoice>& route) {
  std::vector<Record> records;
  records.reserve(route.size());
  for (const RouteChoice& choice : route) {
    records.push_back({{"transport", choice.transport},
                       {"chosen", choice.passed_over_because.empty()},
                       {"passed_over_because", choice.passed_over_because},
                       {"mode", or_null(choice.mode)}});
  }
  return records;
}

/// How a large read would reach the first GPU, which probes cuFile. Empty if there is no GPU.
std::optional<Explanation> explain_for_gpu(const Engine& engine, const Segment& segment) {
  if (segment.size() == 0) return std::nullopt;
  Buffer memory;
  try {
    memory = Buffer(std::min(segment.size(), 2 * kMiB), "cuda");
  } catch (const Error&) {
    return std::nullopt;
  }
  return engine.explain(Read(segment, memory.data(), memory.size(), 0));
}

std::string describe(const SegmentInfo& info) {
  std::string text = row("Segment", info.name);
  text += row("Kind", info.kind == SegmentKind::block ? "block device" : to_string(info.kind));
  text += row("Size", fmt::format("{} ({} bytes)", format_size(info.size), info.size));
  text += row("Alignment",
              fmt::format("{} for offsets and lengths, {} for addresses",
                          format_size(info.alignment), format_size(info.memory_alignment)));
  text += row("Direct I/O", info.direct_io ? "yes" : "no");
  if (info.cached_bytes) text += row("Cached", format_size(*info.cached_bytes));
  if (info.kind == SegmentKind::block) text += describe_device(info);
  if (info.kind == SegmentKind::volume) text += describe_volume(info);
  return text + describe_route("Route", info.transport, info.route);
}

Record record(const SegmentInfo& info) {
  std::vector<Record> members;
  members.reserve(info.members.size());
  for (const SegmentInfo& member : info.members) members.push_back(record(member));
  return {{"name", info.name},
          {"kind", std::string(to_string(info.kind))},
          {"size", info.size},
          {"alignment", info.alignment},
          {"memory_alignment", info.memory_alignment},
          {"direct_io", info.direct_io},
          {"cached_bytes", or_null(info.cached_bytes)},
          {"model", or_null(info.model)},
          {"serial", or_null(info.serial)},
          {"stable_id", or_null(info.stable_id)},
          {"nvme_transport", or_null(info.nvme_transport)},
          {"nvme_subsystem", or_null(info.nvme_subsystem)},
          {"nvme_paths", info.nvme_paths},
          {"numa_node", or_null(info.numa_node)},
          {"discard_zeroes", info.discard_zeroes},
          {"holders", info.holders},
          {"users", info.users},
          {"signatures", info.signatures},
          {"transport", info.transport},
          {"route", route_records(info.route)},
          {"stripe", info.stripe},
          {"members", members}};
}

}  // namespace

Report info(const InfoSettings& settings) {
  const Engine engine(settings.engine);
  const Segment segment = engine.open(settings.segment);
  const std::optional<Explanation> gpu = explain_for_gpu(engine, segment);
  const SegmentInfo found = segment.info();
  Report report{record(found), describe(found)};
  report.record.push_back(
      {"gpu_route", gpu ? Field::Value(route_records(gpu->route)) : Field::Value()});
  if (!gpu) return report;
  report.text +=
      describe_route("GPU route", gpu->transport + (gpu->staged ? ", staged" : ""), gpu->route);
  for (const RouteChoice& choice : gpu->route)
    report.text += row_if_known(choice.transport, choice.mode);
  return report;
}

}  // namespace headrace::cli
