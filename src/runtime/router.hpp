#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/leg.hpp"
#include "runtime/rules.hpp"

namespace headrace::detail {

struct Domain;

/// One of the transports that a request may take.
struct Step {
  Leg* leg = nullptr;
  /// It moves the memory where it is, with no staging.
  bool in_place = false;
  /// It is given cached data too, which otherwise is simply copied.
  bool takes_cached = false;
};

/// The transports for one kind of request on one segment, best first. The first is open.
struct Route {
  /// Empty if no transport serves them; `why_none` then gives each one's reason.
  std::vector<Step> steps;
  std::string why_none;
  std::string rule;
  /// For each of the engine's transports: why it is not a step. Empty if it is one.
  std::vector<std::string> refusals;

  /// The first that is not resting.
  const Step& pick() const {
    if (steps[0].leg->ready()) [[likely]]
      return steps[0];
    const Step* next = after(steps[0]);
    return next != nullptr ? *next : steps[0];
  }

  /// The one to fail over to, or null.
  const Step* after(const Step& failed) const;
};

/// One segment's routes. Any thread may call it.
class Router {
 public:
  /// Throws `unsupported`, with each transport's reason, if none serves any request in host memory.
  Router(Runtime& runtime, const StorageFacts& segment, std::uint64_t size);

  /// Throws likewise if none serves this band. An accelerator's routes are worked out when they are
  /// first needed, so that opening a segment never starts a vendor's runtime.
  const Route& route(const Domain& domain, const Band& band);

  /// That of the largest requests in host memory that are served at all.
  const Route& main_route() const;

  /// The verdict on each of the engine's transports now.
  std::vector<RouteChoice> verdicts(const Route& route) const;

  /// Probes every direct path to that memory, also one that no rule would choose.
  void examine_all(const Domain& domain);

  void close();

 private:
  const Route& accelerator_route(const Domain& domain, const Band& band);
  Route make_route(const Domain& domain, const Band& band);
  std::optional<std::string> refusal(Leg& leg, const Domain& domain, bool named);

  Runtime& runtime_;
  const StorageFacts& segment_;
  /// When it was opened.
  const std::uint64_t size_;
  std::vector<std::unique_ptr<Leg>> legs_;
  std::vector<Route> host_routes_;

  std::mutex mutex_;
  std::map<std::pair<const Domain*, std::size_t>, Route> accelerator_routes_;
};

}  // namespace headrace::detail
