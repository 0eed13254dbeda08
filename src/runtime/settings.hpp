#pragma once

#include "headrace/options.hpp"

namespace headrace::detail {

/// Fills in what `arguments` leave empty from the environment, the settings file and the defaults.
/// Every optional of the result has a value.
EngineOptions resolve_settings(EngineOptions arguments);

}  // namespace headrace::detail
