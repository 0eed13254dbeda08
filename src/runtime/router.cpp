#include "runtime/router.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/align.hpp"
#include "runtime/runtime.hpp"

namespace headrace::detail {
namespace {

bool reaches(const Leg& leg, const Domain& domain) {
  return !domain.is_host && leg.transport().platform() == domain.platform->name();
}

}  // namespace

const Step* Route::after(const Step& failed) const {
  for (const Step& step : std::span(steps).subspan(&failed - steps.data() + 1)) {
    if (step.leg->ready()) return &step;
  }
  return nullptr;
}

Router::Router(Runtime& runtime, const StorageFacts& segment, std::uint64_t size)
    : runtime_(runtime), segment_(segment), size_(size) {
  while (legs_.size() < runtime.rules().transports().size()) {
    legs_.push_back(
        std::make_unique<Leg>(runtime, segment, static_cast<std::uint8_t>(legs_.size())));
  }
  try {
    for (const Band& band : runtime.rules().bands()) {
      host_routes_.push_back(make_route(runtime.domains().host(), band));
    }
    main_route();
  } catch (...) {
    close();
    throw;
  }
}

const Route& Router::route(const Domain& domain, const Band& band) {
  const Route& found = domain.is_host ? host_routes_[band.index] : accelerator_route(domain, band);
  if (found.steps.empty()) throw Error(Code::unsupported, found.why_none);
  return found;
}

const Route& Router::main_route() const {
  const auto served = std::find_if(host_routes_.rbegin(), host_routes_.rend(),
                                   [](const Route& route) { return !route.steps.empty(); });
  if (served != host_routes_.rend()) return *served;
  throw Error(Code::unsupported, host_routes_.back().why_none);
}

const Route& Router::accelerator_route(const Domain& domain, const Band& band) {
  const std::pair key(&domain, band.index);
  const std::lock_guard lock(mutex_);
  const auto known = accelerator_routes_.find(key);
  if (known != accelerator_routes_.end()) return known->second;
  return accelerator_routes_[key] = make_route(domain, band);
}

std::vector<RouteChoice> Router::verdicts(const Route& route) const {
  const Leg& chosen = *route.pick().leg;
  const std::string preferred = fmt::format("{} is preferred", chosen.transport().name());
  std::vector<RouteChoice> verdicts;
  verdicts.reserve(legs_.size());
  for (const auto& leg : legs_) {
    const DirectPath path = leg->path();
    // A probe since the route was made may have found out more.
    std::string why_not =
        path.mode == DirectMode::refused ? path.detail : route.refusals[leg->index()];
    if (why_not.empty()) why_not = leg->resting().value_or(preferred);
    verdicts.push_back(
        {std::string(leg->transport().name()), leg.get() == &chosen ? "" : why_not,
         std::string(leg->transport().platform().empty() ? "" : to_string(path.mode))});
  }
  return verdicts;
}

void Router::examine_all(const Domain& domain) {
  for (const auto& leg : legs_) {
    if (reaches(*leg, domain)) leg->examine(domain.number, true);
  }
}

void Router::close() {
  for (const auto& leg : legs_) leg->close();
}

Route Router::make_route(const Domain& domain, const Band& band) {
  const Ruling ruling = runtime_.rules().match(segment_.kind, domain.name(), band);
  Route route{{}, "", ruling.rule, {legs_.size(), ruling.rule + " leaves it out"}};
  std::string reasons;
  for (const std::uint8_t index : ruling.order) {
    Leg& leg = *legs_[index];
    std::optional<std::string> reason = refusal(leg, domain, ruling.named);
    if (!reason && route.steps.empty()) reason = leg.open();
    route.refusals[index] = reason.value_or("");
    if (reason) {
      reasons += fmt::format("; {}: {}", leg.transport().name(), *reason);
    } else {
      const bool in_place = reaches(leg, domain);
      route.steps.push_back({&leg, in_place || domain.is_host, in_place && ruling.named});
    }
  }
  if (route.steps.empty()) {
    route.why_none = fmt::format("{}: no allowed transport can serve it, by {}{}", segment_.name,
                                 route.rule, reasons);
    return route;
  }
  runtime_.log().write(LogLevel::info, "{}: {} serves {} memory from {} bytes on, by {}{}",
                       segment_.name, route.steps[0].leg->transport().name(), domain.name(),
                       band.least, route.rule, reasons);
  return route;
}

std::optional<std::string> Router::refusal(Leg& leg, const Domain& domain, bool named) {
  // Padding would reach into bytes that are somebody else's. A file's last page is written
  // buffered.
  if (const std::uint32_t unit = leg.unit(Op::write);
      segment_.kind == SegmentKind::block && !is_aligned(segment_.base | size_, unit)) {
    return fmt::format("it works in units of {} bytes, and the range begins or ends within one",
                       unit);
  }
  if (reaches(leg, domain)) {
    const DirectPath path = leg.examine(domain.number, named);
    if (path.mode == DirectMode::refused) return path.detail;
    if (path.mode != DirectMode::direct && !named) {
      return path.detail + "; staging is faster than that, so it is used only where it is named";
    }
  }
  return leg.transport().declines(segment_);
}

}  // namespace headrace::detail
