#include "capi/boundary.hpp"
#include "capi/handles.hpp"

using headrace::detail::Call;
using headrace::detail::guarded;

hr_code hr_engine_create(const hr_engine_options* options, hr_engine** engine) {
  return guarded(__func__, [&](Call call) {
    hr_engine*& made = call.output(engine, "engine");
    const hr_engine_options given = options != nullptr ? *options : hr_engine_options{};
    headrace::EngineOptions settings{.threads = given.threads};
    if (given.staging_bytes != 0) settings.staging_bytes = given.staging_bytes;
    settings.transports = call.strings(given.transports, given.transport_count, "transports");
    for (const auto& [name, text] : {std::pair{"routes", given.routes},
                                     {"metrics", given.metrics},
                                     {"log", given.log},
                                     {"trace", given.trace},
                                     {"config", given.config}}) {
      if (text != nullptr) settings.set(name, text);
    }
    made = new hr_engine{headrace::Engine(settings)};
  });
}

void hr_engine_destroy(hr_engine* engine) { delete engine; }

hr_code hr_register(hr_engine* engine, void* memory, uint64_t size,
                    hr_registration** registration) {
  return guarded(__func__, [&](Call call) {
    hr_registration*& made = call.output(registration, "registration");
    if (size > 0) call.need(memory, "memory");
    made = new hr_registration{call.need(engine, "engine")->engine.register_memory(memory, size)};
  });
}

void hr_unregister(hr_registration* registration) { delete registration; }
