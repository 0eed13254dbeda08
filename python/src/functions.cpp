#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "arguments.hpp"
#include "blocking.hpp"
#include "cli/run.hpp"
#include "headrace/buffer.hpp"
#include "headrace/crc32c.hpp"
#include "headrace/volume.hpp"
#include "memory.hpp"

namespace headrace::python {
namespace {

using namespace nb::literals;

int export_buffer(PyObject* self, Py_buffer* view, int flags) {
  alignas(4096) static std::byte nothing;  // Some consumers take a null address for a failure.
  const Buffer& buffer = *nb::inst_ptr<Buffer>(self);
  return PyBuffer_FillInfo(view, self, buffer.size() > 0 ? buffer.data() : &nothing,
                           static_cast<Py_ssize_t>(buffer.size()), 0, flags);
}

nb::object empty(nb::handle nbytes) {
  const std::uint64_t size = to_size(nbytes, "nbytes");
  Buffer buffer;
  {
    const WithoutGil released;
    buffer = Buffer(size, "pinned");
  }
  PyObject* view = PyMemoryView_FromObject(nb::cast(std::move(buffer)).ptr());
  if (view == nullptr) throw nb::python_error();
  return nb::steal(view);
}

std::uint32_t checksum(nb::handle buffer, std::uint32_t before) {
  const Memory memory(buffer, Op::write);
  if (!memory.on_host()) {
    throw Error(Code::invalid_argument,
                "cannot take the CRC32C of GPU memory; pass checksum=True to its transfer");
  }
  const WithoutGil released;
  return crc32c({memory.data(), memory.size()}, before);
}

nb::str make_volume(nb::handle descriptor, const nb::iterable& members, nb::handle stripe,
                    bool overwrite) {
  if (nb::isinstance<nb::str>(members) || nb::isinstance<nb::bytes>(members)) {
    throw Error(Code::invalid_argument, "members must be a list of names, not one name");
  }
  std::vector<std::string> names;
  for (const nb::handle member : members) names.push_back(to_name(member));
  const VolumeOptions options{.stripe = to_size(stripe, "stripe"), .overwrite = overwrite};
  std::string name = to_name(descriptor);
  {
    const WithoutGil released;
    name = create_volume(name, names, options);
  }
  return to_text(name);
}

int run_command(const nb::list& arguments) {
  std::vector<std::string> words = {"headrace"};
  for (const nb::handle argument : arguments) words.push_back(to_name(argument));
  std::vector<const char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].c_str();
  const WithoutGil released;
  return cli::run(static_cast<int>(words.size()), argv.data());
}

}  // namespace

void bind_functions(nb::module_& module) {
  static const std::array<PyType_Slot, 2> kSlots = {
      {{Py_bf_getbuffer, reinterpret_cast<void*>(export_buffer)}, {0, nullptr}}};
  const nb::class_<Buffer> type(module, "HostMemory", nb::type_slots(kSlots.data()),
                                "Owns the memory behind a view from `empty`.");

  module.attr("__version__") = version();
  module.def("empty", empty, "nbytes"_a,
             "Page-aligned host memory, as a memoryview: the fastest target for direct I/O.\n\n"
             "It is pinned if the calling thread has used a GPU. numpy.frombuffer and\n"
             "torch.frombuffer view it with no copy.");
  module.def("create_volume", make_volume, "descriptor"_a, "members"_a, nb::kw_only(),
             "stripe"_a = 0, "overwrite"_a = false,
             "Writes a descriptor that makes one segment of existing files and devices.\n\n"
             "They are striped, or joined end to end if `stripe` is 0. Gives the name to open.");
  module.def("crc32c", checksum, "buffer"_a, "before"_a = 0,
             "The CRC32C of host memory. Pass an earlier result as `before` to continue it.");
  module.def("crc32c_combine", crc32c_combine, "first"_a, "second"_a, "second_length"_a,
             "The CRC32C of two blocks in a row, from that of each and the length of the second.");
  module.def("parse_size", parse_size, "text"_a,
             "The bytes in a size as people type it: '4096', '4k', '4KiB', '1.5 GiB'.");
  module.def("format_size", format_size, "nbytes"_a, "A size for people to read: '1.5 GiB'.");
  module.def("diagnose", diagnose, nb::call_guard<WithoutGil>(),
             "Probes every transport and platform, as `headrace doctor` does.");
  module.def("run_command", run_command, "arguments"_a,
             "Runs the `headrace` command, and gives its exit status.");
}

}  // namespace headrace::python
