#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "headrace/error.hpp"
#include "headrace/segment_info.hpp"
#include "headrace/size.hpp"

namespace headrace {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
/// In the order of `SegmentKind`.
constexpr std::array<std::string_view, 3> kSchemes{"file", "block", "volume"};

[[noreturn]] void refuse(std::string_view name, std::string_view why,
                         Code code = Code::invalid_argument) {
  throw Error(code, fmt::format("{}: bad segment name: {}", name, why));
}

/// What stands before "://", unless that is part of a path.
std::optional<std::string_view> scheme_of(std::string_view name) {
  const std::size_t end = name.find("://");
  if (end == kNowhere || name.find('/') < end) return std::nullopt;
  return name.substr(0, end);
}

void parse_range(std::string_view name, std::string_view query, SegmentName& parsed) {
  std::optional<std::uint64_t> offset;
  for (std::size_t at = 0; at <= query.size();) {
    const std::string_view item = query.substr(at, query.find('&', at) - at);
    at += item.size() + 1;
    const std::string_view key = item.substr(0, item.find('='));
    if ((key != "offset" && key != "size") || key == item) {
      refuse(name, fmt::format("'{}' is neither offset=SIZE nor size=SIZE", item));
    }
    std::optional<std::uint64_t>& value = key == "offset" ? offset : parsed.size;
    if (value) refuse(name, fmt::format("{} is given twice", key));
    try {
      value = parse_size(item.substr(key.size() + 1));
    } catch (const Error& error) {
      refuse(name, error.what());
    }
  }
  if (parsed.size == std::uint64_t{0}) {
    refuse(name, "the range is empty; leave size out to reach the end of the device");
  }
  parsed.offset = offset.value_or(0);
}

void parse_host(std::string_view name, std::string_view query, SegmentName& parsed) {
  constexpr std::string_view kKey = "host=";
  if (!query.starts_with(kKey) || query == kKey || query.find('&') != kNowhere) {
    refuse(name, "a volume takes only ?host=NAME");
  }
  parsed.host = query.substr(kKey.size());
}

}  // namespace

SegmentName SegmentName::parse(std::string_view name) {
  if (name.empty()) refuse("''", "it is empty; give a path, file:///path or block:///dev/name");
  if (const std::size_t nul = name.find('\0'); nul != kNowhere) {
    refuse(name.substr(0, nul), "it goes on after a NUL byte");
  }
  const std::optional<std::string_view> scheme = scheme_of(name);
  if (!scheme) return {.kind = SegmentKind::file, .path = std::string(name)};
  const auto* const known = std::ranges::find(kSchemes, *scheme);
  if (known == kSchemes.end()) {
    refuse(name,
           fmt::format("unknown scheme '{}'; use file://, block://, volume:// or a plain path",
                       *scheme),
           Code::unsupported);
  }

  const std::string_view rest = name.substr(scheme->size() + 3);
  if (!rest.starts_with('/')) {
    refuse(name, fmt::format("the path must be absolute, as in {}:///path", *scheme));
  }
  const std::size_t question = rest.find('?');
  SegmentName parsed{.kind = static_cast<SegmentKind>(known - kSchemes.begin()),
                     .path = std::string(rest.substr(0, question))};
  if (question == kNowhere) return parsed;
  if (parsed.kind == SegmentKind::file) {
    refuse(name, "only block:// takes a range; if '?' is part of the file's name, drop file://");
  }
  (parsed.kind == SegmentKind::block ? parse_range : parse_host)(name, rest.substr(question + 1),
                                                                 parsed);
  return parsed;
}

std::string_view to_string(SegmentKind kind) { return kSchemes.at(static_cast<std::size_t>(kind)); }

Mode parse_mode(std::string_view text) {
  if (text == "r") return Mode::read;
  if (text == "r+") return Mode::read_write;
  if (text == "w") return Mode::create;
  throw Error(Code::invalid_argument, fmt::format("'{}' is not a mode: use r, r+ or w", text));
}

Cache parse_cache(std::string_view text) {
  if (text == "auto") return Cache::automatic;
  if (text == "bypass") return Cache::bypass;
  if (text == "use") return Cache::use;
  throw Error(Code::invalid_argument,
              fmt::format("'{}' is not a cache setting: use auto, bypass or use", text));
}

}  // namespace headrace
