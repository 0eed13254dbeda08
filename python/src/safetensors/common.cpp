#include "safetensors/common.hpp"

#include <fmt/core.h>
#include <nanobind/stl/string.h>

#include "arguments.hpp"

namespace headrace::python {

std::string to_utf8(nb::handle text, std::string_view what) {
  std::string result;
  if (nb::try_cast(text, result)) return result;
  throw Error(Code::invalid_argument,
              nb::isinstance<nb::str>(text)
                  ? fmt::format("{}, {}, has no UTF-8 form", what, nb::repr(text).c_str())
                  : fmt::format("{} must be a str, not {}", what, type_of(text)));
}

void require_reachable(const Engine& engine, const Memory& memory) {
  if (memory.on_host() || memory.size() == 0 || engine.device_of(memory.data())) return;
  throw Error(Code::unsupported, "headrace cannot use this GPU; run headrace doctor to learn why");
}

void bind_safetensors(nb::module_& module) {
  bind_load(module);
  bind_save(module);
}

}  // namespace headrace::python
