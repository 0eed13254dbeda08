#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/segment_info.hpp"

namespace headrace {

class Platform;
class Transport;

/// Chooses the transports for the requests that it matches.
struct RouteRule {
  /// A file or a device; a volume's members count one by one. Empty matches both.
  std::optional<SegmentKind> segment{};
  /// "host", or a platform such as "cuda". Empty matches all.
  std::string memory{};
  /// Of one request. Both ends count.
  std::uint64_t min_size = 0;
  std::uint64_t max_size = std::numeric_limits<std::uint64_t>::max();
  /// Best first. Later ones take over when earlier ones refuse the segment or fail.
  std::vector<std::string> transports{};
};

enum class LogLevel : std::uint8_t { off, warning, info };

/// What is left empty comes from the environment, then from the settings file, and then from the
/// defaults. docs/settings.md lists them.
struct EngineOptions {
  /// The transports that may be used, best first. Naming one also uses it where by default it would
  /// be passed over as slower.
  std::vector<std::string> transports{};
  /// The most memory to use for staging and bouncing, at least 1 MiB. It is taken on demand.
  std::optional<std::uint64_t> staging_bytes{};
  /// The most threads that copy to and from the page cache, for the host and for each accelerator.
  unsigned threads = 0;
  /// Transports and platforms from outside the library. They come before the built-in ones.
  std::vector<std::shared_ptr<Transport>> extra_transports{};
  std::vector<std::shared_ptr<Platform>> extra_platforms{};
  /// The first rule that matches a request counts. The default ones follow these.
  std::vector<RouteRule> routes{};
  std::optional<bool> metrics{};
  /// What is written to standard error.
  std::optional<LogLevel> log{};
  /// The path of a trace to write, for Perfetto.
  std::string trace{};
  /// The path of the settings file.
  std::string config{};

  /// Sets one by its name in the settings file, from text as its environment variable would have
  /// it. Throws `invalid_argument`.
  void set(std::string_view name, const std::string& text);
};

}  // namespace headrace
