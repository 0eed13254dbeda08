#include "runtime/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>

#include "base/threads.hpp"
#include "base/typed_json.hpp"
#include "headrace/size.hpp"
#include "staging/chunk_pool.hpp"

namespace headrace {
namespace {

using detail::TypedValue;

constexpr std::uint64_t kDefaultStagingBytes = 256 * kMiB;
/// About twelve threads that copy from the page cache fill a PCIe 5 link.
constexpr unsigned kMaxDefaultThreads = 16;
constexpr unsigned kMaxThreads = 4096;
constexpr std::size_t kMaxRules = 64;

/// A list, or text with commas or blanks between the names.
std::vector<std::string> read_names(const TypedValue& value) {
  std::vector<std::string> names;
  if (value.kind == TypedValue::Kind::list) {
    for (const TypedValue& item : value.children) names.push_back(item.as_text());
    return names;
  }
  std::string text = value.as_text();
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  for (std::string word; words >> word;) names.push_back(word);
  return names;
}

RouteRule read_rule(const TypedValue& value) {
  value.allow_only({"segment", "memory", "min_size", "max_size", "transports"});
  RouteRule rule{.transports = read_names(value.at("transports"))};
  if (const TypedValue* kind = value.find("segment")) {
    rule.segment = static_cast<SegmentKind>(kind->as_choice({"file", "block"}));
  }
  if (const TypedValue* memory = value.find("memory")) rule.memory = memory->as_text();
  if (const TypedValue* size = value.find("min_size")) rule.min_size = size->as_size();
  if (const TypedValue* size = value.find("max_size")) rule.max_size = size->as_size();
  return rule;
}

void read_routes(EngineOptions& options, const TypedValue& value) {
  if (value.kind == TypedValue::Kind::text) {
    TypedValue list = TypedValue::parse(value.text);
    list.key = value.key;
    list.as_list();
    return read_routes(options, list);
  }
  options.routes.clear();
  for (const TypedValue& rule : value.as_list()) options.routes.push_back(read_rule(rule));
}

void read_staging(EngineOptions& options, const TypedValue& value) {
  options.staging_bytes = value.as_size();
  try {
    const detail::StagingBudget checked(*options.staging_bytes);
  } catch (const Error& error) {
    value.refuse(error.what());
  }
}

void read_threads(EngineOptions& options, const TypedValue& value) {
  const std::uint64_t count = value.as_size();
  if (count > kMaxThreads) value.refuse(fmt::format("threads must be at most {}", kMaxThreads));
  options.threads = static_cast<unsigned>(count);
}

struct Setting {
  std::string_view name;
  const char* variable;
  void (*read)(EngineOptions&, const TypedValue&);
};

constexpr std::array<Setting, 8> kSettings{{
    {"transports", "HEADRACE_TRANSPORTS",
     [](EngineOptions& to, const TypedValue& value) { to.transports = read_names(value); }},
    {"routes", "HEADRACE_ROUTES", read_routes},
    {"staging", "HEADRACE_STAGING", read_staging},
    {"threads", "HEADRACE_THREADS", read_threads},
    {"metrics", "HEADRACE_METRICS",
     [](EngineOptions& to, const TypedValue& value) {
       to.metrics = value.as_choice({"off", "on", "false", "true", "0", "1"}) % 2 == 1;
     }},
    {"log", "HEADRACE_LOG",
     [](EngineOptions& to, const TypedValue& value) {
       to.log = static_cast<LogLevel>(value.as_choice({"off", "warning", "info"}));
     }},
    {"trace", "HEADRACE_TRACE",
     [](EngineOptions& to, const TypedValue& value) { to.trace = value.as_text(); }},
    {"config", "HEADRACE_CONFIG",
     [](EngineOptions& to, const TypedValue& value) { to.config = value.as_text(); }},
}};

void apply(EngineOptions& options, const TypedValue& value) {
  const auto* const setting = std::ranges::find(kSettings, value.key, &Setting::name);
  if (setting != kSettings.end()) return setting->read(options, value);
  std::string names;
  for (const Setting& each : kSettings) names += fmt::format(", {}", each.name);
  value.refuse(fmt::format("unknown setting \"{}\"; there are {}", value.key, names.substr(2)));
}

EngineOptions from_environment() {
  EngineOptions options;
  for (const Setting& setting : kSettings) {
    const char* text = ::secure_getenv(setting.variable);
    try {
      if (text != nullptr && *text != '\0') options.set(setting.name, text);
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: {}", setting.variable, error.what()));
    }
  }
  return options;
}

EngineOptions from_file(const std::string& path) {
  EngineOptions options;
  try {
    const TypedValue root = TypedValue::parse(detail::read_typed_file(path));
    for (const TypedValue& value : root.as_object()) {
      if (value.key == "config") value.refuse("a settings file cannot name another");
      apply(options, value);
    }
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: cannot read the settings: {}", path, error.what()),
                error.system_errno());
  }
  return options;
}

void fill_in(EngineOptions& options, const EngineOptions& from) {
  if (options.transports.empty()) options.transports = from.transports;
  if (options.routes.empty()) options.routes = from.routes;
  if (!options.staging_bytes) options.staging_bytes = from.staging_bytes;
  if (options.threads == 0) options.threads = from.threads;
  if (!options.metrics) options.metrics = from.metrics;
  if (!options.log) options.log = from.log;
  if (options.trace.empty()) options.trace = from.trace;
  if (options.config.empty()) options.config = from.config;
}

}  // namespace

void EngineOptions::set(std::string_view name, const std::string& text) {
  apply(*this, {.kind = TypedValue::Kind::text, .line = 0, .key = std::string(name), .text = text});
}

EngineOptions detail::resolve_settings(EngineOptions arguments) {
  fill_in(arguments, from_environment());
  if (!arguments.config.empty()) fill_in(arguments, from_file(arguments.config));
  fill_in(arguments, {.staging_bytes = kDefaultStagingBytes,
                      .threads = std::min(usable_cpus(), kMaxDefaultThreads),
                      .metrics = true,
                      .log = LogLevel::off});
  if (arguments.routes.size() > kMaxRules) {
    throw Error(Code::invalid_argument,
                fmt::format("an engine takes at most {} rules for routes, not {}", kMaxRules,
                            arguments.routes.size()));
  }
  return arguments;
}

}  // namespace headrace
