#include "headrace/engine.hpp"

#include <fmt/core.h>

#include "runtime/admission.hpp"
#include "runtime/runtime.hpp"
#include "runtime/settings.hpp"

namespace headrace {

Engine::Engine(const EngineOptions& options)
    : runtime_(std::make_shared<detail::Runtime>(detail::resolve_settings(options))) {}

Engine& Engine::operator=(Engine&& other) noexcept {
  const Engine replaced(std::move(*this));
  runtime_ = std::move(other.runtime_);
  return *this;
}

Engine::~Engine() {
  close();
  if (runtime_ && runtime_->process().forked()) detail::abandon_after_fork(std::move(runtime_));
}

Segment Engine::open(std::string_view name, Mode mode, const OpenOptions& options) const {
  return Segment(runtime().open(name, mode, options));
}

Batch Engine::submit(std::span<const Request> requests, const BatchOptions& options) const {
  detail::Admission admission(runtime(), options, requests.size());
  const Segment* handle = nullptr;
  detail::OpenSegment* segment = nullptr;
  for (const Request& request : requests) {
    if (request.segment == nullptr) {
      throw Error(Code::invalid_argument,
                  fmt::format("request {} has no segment", &request - requests.data()));
    }
    if (std::exchange(handle, request.segment) != request.segment) segment = &handle->state();
    admission.add(*segment, request);
  }
  return admission.launch();
}

Batch Engine::submit(std::initializer_list<Request> requests, const BatchOptions& options) const {
  return submit(std::span(requests.begin(), requests.size()), options);
}

Explanation Engine::explain(const Request& request) const {
  if (request.segment == nullptr || request.length == 0) {
    throw Error(Code::invalid_argument, "a request with no segment or no bytes takes no route");
  }
  const BatchOptions options;
  detail::Admission admission(runtime(), options, 1);
  admission.add(request.segment->state(), request);
  return admission.explain();
}

Metrics Engine::metrics() const {
  runtime().process().check();
  return runtime().meters().read();
}

Registration Engine::register_memory(void* memory, std::uint64_t size) const {
  return runtime().register_memory({static_cast<std::byte*>(memory), size});
}

std::shared_ptr<Device> Engine::device_of(const void* address) const {
  runtime().require_usable();
  const detail::Domain& domain = *runtime().domains().locate(address).domain;
  return domain.is_host ? nullptr : domain.device;
}

std::shared_ptr<Device> Engine::device_of(Stream stream) const {
  runtime().require_usable();
  const detail::Domain* domain = runtime().domains().of_stream(stream);
  return domain == nullptr ? nullptr : domain->device;
}

void Engine::close() const {
  // A copy, because a callback that runs meanwhile may destroy this handle.
  const std::shared_ptr<detail::Runtime> runtime = runtime_;
  if (runtime && !runtime->process().forked()) runtime->close();
}

detail::Runtime& Engine::runtime() const {
  if (!runtime_) throw Error(Code::invalid_argument, "the engine handle was moved from");
  return *runtime_;
}

std::string_view version() { return HEADRACE_VERSION; }

}  // namespace headrace
