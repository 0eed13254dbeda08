#include "runtime/rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

#include "headrace/platform.hpp"
#include "headrace/size.hpp"

namespace headrace::detail {
namespace {

using Transports = std::vector<std::shared_ptr<Transport>>;

constexpr std::uint64_t kAnySize = std::numeric_limits<std::uint64_t>::max();

/// A direct path to an accelerator pays a call for each request. Staging merges smaller ones, and
/// moves a thousand of them with one copy.
constexpr std::uint64_t kMinDirectBytes = kMiB;

constexpr std::string_view kListed =
    "the transports setting (an argument, HEADRACE_TRANSPORTS or the settings file): ";

std::uint8_t index_of(const Transports& transports, std::string_view name,
                      std::string_view context = "") {
  std::vector<std::string_view> names;
  for (const auto& transport : transports) {
    if (transport->name() == name) return static_cast<std::uint8_t>(names.size());
    names.push_back(transport->name());
  }
  throw Error(Code::invalid_argument, fmt::format("{}there is no transport \"{}\": use {}", context,
                                                  name, fmt::join(names, ", ")));
}

Transports allowed_transports(const EngineOptions& options) {
  Transports known = options.extra_transports;
  if (std::ranges::count(known, nullptr) > 0) {
    throw Error(Code::invalid_argument, "one of the extra transports is null");
  }
  for (auto& transport : builtin_transports()) known.push_back(std::move(transport));
  if (known.size() > std::numeric_limits<std::uint8_t>::max()) {
    throw Error(Code::invalid_argument, "an engine takes at most 255 transports");
  }
  if (options.transports.empty()) return known;

  Transports allowed;
  for (const std::string& name : options.transports) {
    const auto& transport = known[index_of(known, name, kListed)];
    if (std::ranges::count(allowed, transport) == 0) allowed.push_back(transport);
  }
  return allowed;
}

}  // namespace

Rules::Rules(const EngineOptions& options)
    : transports_(allowed_transports(options)),
      all_named_(!options.transports.empty()),
      rules_(options.routes) {
  std::set<std::uint64_t> ends{kAnySize};
  if (!all_named_) ends.insert(kMinDirectBytes - 1);
  for (const RouteRule& rule : rules_) {
    check(rule, &rule - rules_.data() + 1, options);
    ends.insert({rule.min_size - 1, rule.max_size});
  }
  for (const std::uint64_t end : ends) {
    bands_.push_back({bands_.size(), bands_.empty() ? 0 : bands_.back().most + 1, end});
  }
  require_one_that_works();
}

Ruling Rules::match(SegmentKind segment, std::string_view memory, const Band& band) const {
  for (const RouteRule& rule : rules_) {
    if (rule.segment.value_or(segment) != segment ||
        (!rule.memory.empty() && rule.memory != memory) || band.least < rule.min_size ||
        band.most > rule.max_size) {
      continue;
    }
    Ruling ruling{.rule = fmt::format("rule {} of the routes", &rule - rules_.data() + 1),
                  .named = true};
    for (const std::string& name : rule.transports)
      ruling.order.push_back(index_of(transports_, name));
    return ruling;
  }

  std::vector<std::uint8_t> order(transports_.size());
  std::iota(order.begin(), order.end(), 0);
  if (all_named_) return {"the list of transports", order, true};

  const bool large = memory != "host" && band.least >= kMinDirectBytes;
  const auto platform = [&](std::uint8_t index) { return transports_[index]->platform(); };
  std::erase_if(order, [&](std::uint8_t index) {
    return !platform(index).empty() && !(large && platform(index) == memory);
  });
  std::stable_partition(order.begin(), order.end(),
                        [&](std::uint8_t index) { return !platform(index).empty(); });
  if (memory == "host") return {"the default rule for host memory", order};
  return {fmt::format("the default rule for {} memory, {} {}", memory, large ? "from" : "under",
                      format_size(kMinDirectBytes)),
          order};
}

void Rules::check(const RouteRule& rule, std::size_t number, const EngineOptions& options) const {
  const std::string context = fmt::format("rule {} of the routes: ", number);
  const auto require = [&](bool condition, std::string_view why) {
    if (!condition) throw Error(Code::invalid_argument, context + std::string(why));
  };
  require(!rule.transports.empty(), "it names no transport");
  require(rule.min_size <= rule.max_size, "its min_size is over its max_size");
  require(rule.segment != SegmentKind::volume,
          "a volume is routed by its members: use file or block");
  require(rule.memory.empty() || rule.memory == "host" || rule.memory == "cuda" ||
              std::ranges::any_of(
                  options.extra_platforms,
                  [&](const auto& platform) { return platform->name() == rule.memory; }),
          fmt::format("\"{}\" is no kind of memory: use host or cuda", rule.memory));
  for (const std::string& name : rule.transports) {
    index_of(transports_, name, context);
    require(std::ranges::count(rule.transports, name) == 1, fmt::format("it names {} twice", name));
  }
}

void Rules::require_one_that_works() const {
  // Those that cost least to try come first: the last ones, and then those that start a vendor's
  // runtime.
  Transports order(transports_.rbegin(), transports_.rend());
  std::stable_partition(order.begin(), order.end(),
                        [](const auto& each) { return each->platform().empty(); });
  std::string reasons;
  for (const auto& transport : order) {
    const std::optional<Obstacle> obstacle = transport->probe();
    if (!obstacle) return;
    reasons += fmt::format("; {}: {} ({})", transport->name(), obstacle->reason, obstacle->remedy);
  }
  throw Error(Code::unsupported, "none of the allowed transports works here" + reasons);
}

}  // namespace headrace::detail
