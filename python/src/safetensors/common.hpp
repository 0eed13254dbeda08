#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "blocking.hpp"
#include "headrace/safetensors.hpp"
#include "memory.hpp"

namespace headrace::python {

/// A `str` as UTF-8. Throws `invalid_argument` for anything else, and names it `what`.
std::string to_utf8(nb::handle text, std::string_view what);

/// Throws `unsupported` for GPU memory that the engine would take for the host's.
void require_reachable(const Engine& engine, const Memory& memory);

/// Releases the GIL while it lives, for a call that now and then needs it back.
class GilLoan {
 public:
  template <class Call>
  void with_gil(const Call& call) {
    released_.reset();
    try {
      call();
    } catch (...) {
      released_.emplace();
      throw;
    }
    released_.emplace();
  }

  /// Lets Ctrl-C in.
  safetensors::Interrupt interrupt() {
    return [this] {
      with_gil([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
    };
  }

 private:
  std::optional<WithoutGil> released_{std::in_place};
};

void bind_load(nb::module_& module);
void bind_save(nb::module_& module);

}  // namespace headrace::python
