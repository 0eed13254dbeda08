#include <fmt/core.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arguments.hpp"
#include "safetensors/allocator.hpp"

namespace headrace::python {
namespace {

using namespace nb::literals;
using namespace safetensors;

struct OpenCheckpoint {
  SharedEngine engine;
  std::optional<Checkpoint> checkpoint{};
};

/// `_core._Checkpoint`.
struct CheckpointHandle {
  std::shared_ptr<OpenCheckpoint> open;
};

void construct(CheckpointHandle* self, nb::handle engine, nb::handle name, nb::handle names,
               std::string_view cache) {
  CheckpointOptions options{.cache = parse_cache(cache)};
  if (!names.is_none()) {
    options.names.emplace();
    for (const nb::handle each : names) options.names->push_back(to_utf8(each, "a tensor's name"));
  }
  const auto open = std::make_shared<OpenCheckpoint>(OpenCheckpoint{to_engine(engine)});
  run_interruptibly([open, name = to_name(name), options = std::move(options)] {
    open->checkpoint.emplace(*open->engine, name, options);
  });
  new (self) CheckpointHandle{open};
}

nb::dict list_tensors(const CheckpointHandle& self) {
  nb::dict tensors;
  for (const TensorInfo& tensor : self.open->checkpoint->tensors()) {
    tensors[nb::cast(tensor.name)] =
        nb::make_tuple(to_string(tensor.dtype), to_tuple(tensor.shape), tensor.bytes);
  }
  return tensors;
}

/// `cut` is whether it is a split, the dimension, and the two numbers that follow that.
Part to_part(const TensorInfo& tensor, nb::handle cut) {
  int dim = 0;
  if (!nb::try_cast(cut[1], dim))
    throw Error(Code::invalid_argument, "dim must be a small integer");
  if (nb::cast<bool>(cut[0])) {
    return Part::split(tensor, dim, to_unsigned(cut[2], "rank"), to_unsigned(cut[3], "ranks"));
  }
  return Part::slice(tensor, dim, to_unsigned(cut[2], "start"), to_unsigned(cut[3], "stop"));
}

nb::dict load(const CheckpointHandle& self, const nb::dict& cuts, nb::handle empty,
              nb::handle empty_like, nb::handle address) {
  const Checkpoint& checkpoint = *self.open->checkpoint;
  const std::span<const TensorInfo> tensors = checkpoint.tensors();
  std::vector<Part> parts(tensors.begin(), tensors.end());
  for (const auto [name, cut] : cuts) {
    const TensorInfo& tensor = checkpoint.at(to_utf8(name, "a tensor's name"));
    parts[&tensor - tensors.data()] = to_part(tensor, cut);
  }

  Allocator allocator(*self.open->engine, parts, {empty, empty_like, address});
  allocator.make_more();
  {
    GilLoan loan;
    std::size_t next = 0;
    const auto allocate = [&](const Part& /*part*/) {
      if (next == allocator.addresses().size()) loan.with_gil([&] { allocator.make_more(); });
      return allocator.addresses()[next++];
    };
    checkpoint.load(parts, allocate, {.stream = allocator.stream(), .interrupt = loan.interrupt()});
  }
  return allocator.tensors();
}

}  // namespace

void bind_load(nb::module_& module) {
  nb::class_<CheckpointHandle>(module, "_Checkpoint")
      .def("__init__", construct, "engine"_a, "name"_a.none(), "names"_a.none(), "cache"_a)
      .def("tensors", list_tensors)
      .def("metadata",
           [](const CheckpointHandle& self) { return self.open->checkpoint->metadata(); })
      .def("load", load, "cuts"_a, "empty"_a, "empty_like"_a, "address"_a.none());
}

}  // namespace headrace::python
