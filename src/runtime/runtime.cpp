#include "runtime/runtime.hpp"

#include "runtime/open_segment.hpp"

namespace headrace::detail {

Runtime::Runtime(const EngineOptions& options)
    : log_(options.log.value()),
      rules_(options),
      meters_(options.metrics.value()),
      domains_(options, [this](std::span<std::byte> slab) { lanes_.add_memory(slab); }),
      trace_(options.trace.empty() ? nullptr : std::make_unique<Trace>(options.trace, log_)) {}

std::shared_ptr<OpenSegment> Runtime::open(std::string_view name, Mode mode,
                                           const OpenOptions& options) {
  const Activity::Ticket ticket = opening_.enter();
  require_usable();
  auto segment = std::make_shared<OpenSegment>(
      shared_from_this(), open_storage(name, mode, options), options.strict_alignment);
  const std::lock_guard lock(mutex_);
  segments_.emplace(segment.get(), segment);
  return segment;
}

void Runtime::segment_closed(OpenSegment& segment) {
  if (trace_) trace_->flush();
  const std::lock_guard lock(mutex_);
  segments_.erase(&segment);
}

Registration Runtime::register_memory(std::span<std::byte> memory) {
  require_usable();
  if (memory.empty()) return nullptr;
  if (const Domain& domain = *domains_.locate(memory.data()).domain; !domain.is_host) {
    auto hints = std::make_shared<std::vector<std::shared_ptr<void>>>();
    for (const auto& transport : rules_.transports()) {
      if (transport->platform() == domain.name())
        hints->push_back(transport->register_memory(memory));
    }
    return {memory.data(), [self = shared_from_this(), hints](const void*) {
              if (!self->process_.forked()) return hints->clear();
              abandon_after_fork(self);
              abandon_after_fork(hints);
            }};
  }
  wait_for_all(lanes_.add_memory(memory));
  return {memory.data(), [self = shared_from_this(), memory](const void*) {
            if (self->process_.forked()) return abandon_after_fork(self);
            wait_for_all(self->lanes_.remove_memory(memory));
          }};
}

void Runtime::require_usable() const {
  process_.check();
  if (closed_) throw Error(Code::invalid_argument, "the engine is closed");
}

void Runtime::close() {
  closed_ = true;
  std::call_once(shut_down_, [this] {
    opening_.drain();
    std::unique_lock lock(mutex_);
    const auto segments = segments_;
    lock.unlock();
    for (const auto& [key, weak] : segments) {
      if (const auto segment = weak.lock()) segment->close();
    }
    streams_.stop();
    deadlines_.stop();
    domains_.stop_workers();
    lanes_.stop();
    domains_.free_pools();
    if (trace_) trace_->close();
  });
  // Outside, because a callback may itself be closing the engine.
  callbacks_.stop();
}

void abandon_after_fork(std::shared_ptr<const void> state) {
  struct Kept {
    std::shared_ptr<const void> state;
    Kept* next;
  };
  static std::atomic<Kept*> kept = nullptr;
  auto* node = new Kept{std::move(state), nullptr};
  node->next = kept.exchange(node);
}

}  // namespace headrace::detail
