// Each keyword is spelled as its environment variable would be, and the library reads that.

#include "settings.hpp"

#include <fmt/core.h>

#include "arguments.hpp"

namespace headrace::python {
namespace {

std::string spell_names(nb::handle names) { return text_of(nb::str(",").attr("join")(names)); }

std::string spell_json(nb::handle value) {
  const nb::object to_int = nb::module_::import_("operator").attr("index");
  return text_of(nb::module_::import_("json").attr("dumps")(value, nb::arg("default") = to_int));
}

std::string spell_number(nb::handle value) { return std::to_string(to_unsigned(value, "it")); }

std::string spell_word(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return truth_of(value) ? "on" : "off";
  return text_of(value);
}

}  // namespace

EngineOptions to_engine_options(const Settings& settings) {
  EngineOptions options;
  const auto set = [&](const char* name, nb::handle value, std::string (*spell)(nb::handle)) {
    if (value.is_none()) return;
    const auto refusal = [&](std::string_view why) {
      return Error(Code::invalid_argument, fmt::format("cannot set {}: {}", name, why));
    };
    try {
      options.set(name, nb::isinstance<nb::str>(value) ? to_name(value) : spell(value));
    } catch (const Error& error) {
      throw refusal(error.what());
    } catch (nb::python_error& error) {
      throw refusal(cause_of(error));
    }
  };
  set("transports", settings.transports, spell_names);
  set("routes", settings.routes, spell_json);
  set("staging", settings.staging, spell_number);
  set("threads", settings.threads, spell_number);
  set("metrics", settings.metrics, spell_word);
  set("log", settings.log, spell_word);
  set("trace", settings.trace, to_name);
  set("config", settings.config, to_name);
  return options;
}

}  // namespace headrace::python
