#pragma once

#include "bindings.hpp"

namespace headrace::python {

/// The keywords of `headrace.Engine`. Each is `None` unless the caller gave it.
struct Settings {
  nb::handle transports, routes, staging, threads, metrics, log, trace, config;
};

/// Throws `invalid_argument` for a bad one.
EngineOptions to_engine_options(const Settings& settings);

}  // namespace headrace::python
