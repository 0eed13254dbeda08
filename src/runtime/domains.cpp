#include "runtime/domains.hpp"

#include <algorithm>
#include <limits>

#include "platform/builtin.hpp"
#include "platform/host.hpp"

namespace headrace::detail {

Domains::Domains(const EngineOptions& options, ChunkPool::SlabListener on_new_slab)
    : platforms_(options.extra_platforms),
      budget_(options.staging_bytes.value()),
      threads_(options.threads),
      on_new_slab_(std::move(on_new_slab)),
      host_(nullptr, -1, make_host_device(), budget_, threads_, on_new_slab_) {
  for (auto& platform : builtin_platforms()) platforms_.push_back(std::move(platform));
  try {
    // Loading a kernel waits for those that are running, so do it now if the device is known.
    of_stream({});
  } catch (const Error&) {
    // The first request for that device will say why.
  }
}

OwnedRange Domains::locate(const void* address) {
  OwnedRange host{0, std::numeric_limits<std::uintptr_t>::max(), &host_};
  for (const auto& platform : platforms_) {
    const MemoryRange range = platform->locate(address);
    if (range.device >= 0) return {range.begin, range.end, &get(*platform, range.device)};
    host.begin = std::max(host.begin, range.begin);
    host.end = std::min(host.end, range.end);
  }
  return host;
}

Domain* Domains::of_stream(Stream stream) {
  for (const auto& platform : platforms_) {
    const int number = platform->device_of(stream);
    if (number >= 0) return &get(*platform, number);
  }
  return nullptr;
}

void Domains::stop_workers() {
  const std::lock_guard lock(mutex_);
  host_.workers.stop();
  for (auto& [key, domain] : accelerators_) domain.workers.stop();
}

void Domains::free_pools() {
  const std::lock_guard lock(mutex_);
  host_.pool.clear();
  for (auto& [key, domain] : accelerators_) domain.pool.clear();
}

Domain& Domains::get(Platform& platform, int number) {
  const std::lock_guard lock(mutex_);
  const std::pair key(&platform, number);
  if (const auto found = accelerators_.find(key); found != accelerators_.end())
    return found->second;
  return accelerators_
      .try_emplace(key, &platform, number, platform.open_device(number), budget_, threads_,
                   on_new_slab_)
      .first->second;
}

}  // namespace headrace::detail
