#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/batch.hpp"
#include "headrace/metrics.hpp"
#include "headrace/options.hpp"
#include "headrace/request.hpp"
#include "headrace/segment.hpp"
#include "headrace/size.hpp"

namespace headrace {

class Device;

namespace detail {
class Runtime;
}

/// The way that a request would take. It can change as data is cached and as transports fail.
struct Explanation {
  /// For a volume, the member that has the request's first byte.
  std::string segment;
  /// "host", or a platform such as "cuda".
  std::string memory;
  /// The rule that matched, for people to read.
  std::string rule;
  std::string transport;
  /// Whether the bulk of its first 2 MiB would go through a staging chunk, and the page cache.
  bool staged = false;
  Buffering buffering = Buffering::none;
  /// The verdict on each of the engine's transports.
  std::vector<RouteChoice> route;
};

/// Whether a transport, a platform or a kernel feature can be used here.
struct Diagnosis {
  /// "transport", "platform" or "system".
  std::string kind;
  std::string name;
  bool usable = false;
  /// What was found, or why it cannot be used.
  std::string detail;
  /// How to mend it. Empty if there is nothing to mend.
  std::string remedy;
};

/// Keeps memory registered. Destroy it before the memory is freed.
using Registration = std::shared_ptr<const void>;

/// Moves bytes between memory and segments. All methods but assignment may be called from many
/// threads at once. Engines share no state, and an idle one uses no CPU.
class Engine {
 public:
  /// Throws `invalid_argument` for a bad option, and `unsupported` if no transport is usable.
  explicit Engine(const EngineOptions& options = {});
  Engine(Engine&& other) noexcept = default;
  /// Closes the engine that is replaced.
  Engine& operator=(Engine&& other) noexcept;
  ~Engine();

  /// Opens `file:///path`, a plain path, `block:///dev/name?offset=&size=` or `volume:///path`.
  Segment open(std::string_view name, Mode mode = Mode::read,
               const OpenOptions& options = {}) const;

  /// Starts any number of requests, on any of this engine's segments.
  ///
  /// If one is wrong in itself, this throws and none starts: a range outside its segment
  /// (`out_of_range`), a write to a read-only one (`read_only`), or a destination that overlaps
  /// another request's range (`invalid_argument`).
  Batch submit(std::span<const Request> requests, const BatchOptions& options = {}) const;
  Batch submit(std::initializer_list<Request> requests, const BatchOptions& options = {}) const;

  /// Says how a request would go, and why not through the other transports. It moves none of the
  /// request's data, and throws where `submit` would, or if the request is empty. For accelerator
  /// memory it probes direct paths such as cuFile, which can take a second the first time.
  Explanation explain(const Request& request) const;

  /// The counters so far. It works after `close` too, and is empty if metrics are off.
  Metrics metrics() const;

  /// Spares direct I/O on this host memory the pinning of its pages for each request, as far as the
  /// limit on locked memory allows, and spares cuFile a bounce for GPU memory. Never required.
  [[nodiscard]] Registration register_memory(void* memory, std::uint64_t size) const;

  /// The accelerator that the memory or the stream belongs to, or null if there is none. See
  /// `headrace/platform.hpp`.
  std::shared_ptr<Device> device_of(const void* address) const;
  std::shared_ptr<Device> device_of(Stream stream) const;

  /// Closes every segment, which waits for its requests, runs the remaining callbacks, and stops
  /// the engine's threads.
  void close() const;

 private:
  detail::Runtime& runtime() const;

  std::shared_ptr<detail::Runtime> runtime_;
};

/// Probes every built-in transport and platform, and the kernel features that speed depends on.
std::vector<Diagnosis> diagnose();

/// The library's version, such as "0.1.0".
std::string_view version();

}  // namespace headrace
