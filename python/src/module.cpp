#include "bindings.hpp"
#include "flight.hpp"

NB_MODULE(_core, module) {
  using namespace headrace::python;
  // Daemon threads and tracebacks hold objects past the end of the interpreter, which is no fault.
  nb::set_leak_warnings(false);
  module.doc() = "The compiled part of headrace. Import its names from the package.";
  bind_errors();
  bind_batch(module);
  bind_mailbox(module);
  bind_info(module);
  bind_segment(module);
  bind_engine(module);
  bind_functions(module);
  bind_safetensors(module);
  Flight::drain_at_exit();
}
