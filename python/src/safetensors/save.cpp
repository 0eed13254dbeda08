#include <fmt/core.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "safetensors/common.hpp"

namespace headrace::python {
namespace {

using namespace nb::literals;
using namespace safetensors;

Metadata to_metadata(nb::handle mapping) {
  Metadata metadata;
  if (mapping.is_none()) return metadata;
  if (!nb::hasattr(mapping, "items")) {
    throw Error(Code::invalid_argument, "metadata must be a dict, not " + type_of(mapping));
  }
  for (const nb::handle item : mapping.attr("items")()) {
    const std::string what = fmt::format("metadata[{}]", nb::repr(item[0]).c_str());
    metadata[to_utf8(item[0], "a key of the metadata")] = to_utf8(item[1], what);
  }
  return metadata;
}

/// The arguments of a save, and a hold on the tensors' memory.
struct Job {
  Job(nb::handle given_engine, nb::handle given_name, const nb::list& entries, nb::handle metadata,
      bool overwrite)
      : engine(to_engine(given_engine)),
        name(to_name(given_name)),
        options{.metadata = to_metadata(metadata), .overwrite = overwrite} {
    memories.reserve(entries.size());
    tensors.reserve(entries.size());
    for (const nb::handle entry : entries) add(entry);
    BatchOptions order;
    more_streams = follow_streams(memories, order);
    options.stream = order.stream;
    options.more_streams = more_streams;
  }

  /// See `headrace._frameworks.entries`.
  void add(nb::handle entry) {
    Tensor tensor{to_utf8(entry[0], "a tensor's name"),
                  find_dtype(nb::cast<std::string_view>(entry[1])).value(),
                  nb::cast<Shape>(entry[2])};
    try {
      const Memory& memory = memories.emplace_back(entry[3], Op::write);
      require_reachable(*engine, memory);
      if (bytes_of(tensor.dtype, tensor.shape) != memory.size()) {
        throw Error(Code::invalid_argument, "its memory does not match its shape");
      }
      tensor.data = memory.data();
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("cannot save tensor {}: {}", nb::repr(entry[0]).c_str(),
                                            error.what()));
    }
    tensors.push_back(std::move(tensor));
  }

  SharedEngine engine;
  std::string name;
  SaveOptions options;
  std::vector<Memory> memories;
  std::vector<Tensor> tensors;
  std::vector<Stream> more_streams;
};

void save_now(nb::handle engine, nb::handle name, const nb::list& entries, nb::handle metadata,
              bool overwrite) {
  Job job(engine, name, entries, metadata, overwrite);
  GilLoan loan;
  job.options.interrupt = loan.interrupt();
  save(*job.engine, job.name, job.tensors, job.options);
}

/// `_core._Snapshot`.
struct SnapshotHandle {
  SharedEngine engine;
  Snapshot snapshot;
};

void take_snapshot(SnapshotHandle* self, nb::handle engine, nb::handle name,
                   const nb::list& entries, nb::handle metadata, bool overwrite) {
  Job job(engine, name, entries, metadata, overwrite);
  GilLoan loan;
  job.options.interrupt = loan.interrupt();
  new (self) SnapshotHandle{job.engine, Snapshot(*job.engine, job.name, job.tensors, job.options)};
}

}  // namespace

void bind_save(nb::module_& module) {
  module.def("_save_tensors", save_now, "engine"_a, "name"_a.none(), "entries"_a,
             "metadata"_a.none(), "overwrite"_a);
  nb::class_<SnapshotHandle>(module, "_Snapshot")
      .def("__init__", take_snapshot, "engine"_a, "name"_a.none(), "entries"_a, "metadata"_a.none(),
           "overwrite"_a)
      .def("save", [](SnapshotHandle& self) {
        const WithoutGil released;
        std::move(self.snapshot).save();
      });
}

}  // namespace headrace::python
