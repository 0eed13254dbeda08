#include "runtime/router.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace headrace::detail {
namespace {

using Transports = std::vector<std::shared_ptr<Transport>>;

Transports allowed_transports(const EngineOptions& options) {
  Transports known = options.extra_transports;
  for (auto& transport : builtin_transports()) known.push_back(std::move(transport));
  if (options.transports.empty()) return known;

  std::vector<std::string_view> names;
  for (const auto& transport : known) names.push_back(transport->name());
  Transports allowed;
  for (const std::string& name : options.transports) {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) {
      throw Error(Code::invalid_argument, fmt::format("there is no transport \"{}\": use {}", name,
                                                      fmt::join(names, ", ")));
    }
    allowed.push_back(known[found - names.begin()]);
  }
  return allowed;
}

}  // namespace

Router::Router(const EngineOptions& options) : transports_(allowed_transports(options)) {
  if (transports_.size() > std::numeric_limits<std::uint8_t>::max()) {
    throw Error(Code::invalid_argument, "an engine takes at most 255 transports");
  }
  std::string reasons;
  // From the back, where the transports that cost least to try are.
  for (auto transport = transports_.rbegin(); transport != transports_.rend(); ++transport) {
    const std::optional<Obstacle> obstacle = (*transport)->probe();
    if (!obstacle) return;
    reasons +=
        fmt::format("; {}: {} ({})", (*transport)->name(), obstacle->reason, obstacle->remedy);
  }
  throw Error(Code::unsupported, "none of the allowed transports works here" + reasons);
}

Route Router::route(const StorageFacts& segment) {
  Route route;
  std::string reasons;
  for (std::size_t place = 0; place < transports_.size(); ++place) {
    const auto index = static_cast<std::uint8_t>(place);
    std::optional<std::string> reason = transports_[index]->declines(segment);
    if (!reason && route.lanes != nullptr) {
      reason = fmt::format("{} is preferred", route.lanes->transport_name());
    }
    try {
      if (!reason) {
        route.lanes = &lanes_for(index, segment.queue_id);
        route.transport = index;
      }
    } catch (const Error& error) {
      reason = error.what();
    }
    route.choices.push_back({std::string(transport_name(index)), reason.value_or("")});
    if (reason) reasons += fmt::format("; {}: {}", transport_name(index), *reason);
  }
  if (route.lanes != nullptr) return route;
  throw Error(Code::unsupported, segment.name + ": no allowed transport can serve it" + reasons);
}

DeviceLanes::Pending Router::add_memory(std::span<std::byte> memory) {
  DeviceLanes::Pending pending;
  const std::lock_guard lock(mutex_);
  memory_.push_back(memory);
  for (auto& [key, lanes] : lanes_) lanes.add_memory(memory, pending);
  return pending;
}

DeviceLanes::Pending Router::remove_memory(std::span<std::byte> memory) {
  DeviceLanes::Pending pending;
  const std::lock_guard lock(mutex_);
  erase_memory(memory_, memory);
  for (auto& [key, lanes] : lanes_) lanes.remove_memory(memory, pending);
  return pending;
}

void Router::stop() {
  for (auto& [key, lanes] : lanes_) lanes.stop();
}

DeviceLanes& Router::lanes_for(std::uint8_t transport, std::uint64_t queue_id) {
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = lanes_.try_emplace({transport, queue_id}, *transports_[transport]);
  DeviceLanes::Pending pending;
  if (is_new) {
    for (const std::span memory : memory_) place->second.add_memory(memory, pending);
  }
  return place->second;
}

}  // namespace headrace::detail
