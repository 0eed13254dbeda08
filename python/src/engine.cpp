#include <fmt/core.h>
#include <nanobind/stl/string_view.h>

#include <map>

#include "arguments.hpp"
#include "flight.hpp"
#include "settings.hpp"

namespace headrace::python {
namespace {

using namespace nb::literals;

struct Registered {
  Memory memory;
  Registration registration;
};

/// `headrace.Engine`.
struct EngineHandle {
  explicit EngineHandle(const EngineOptions& options) : engine(std::make_shared<Engine>(options)) {}
  EngineHandle(const EngineHandle&) = delete;

  SharedEngine engine;
  std::map<std::pair<std::byte*, std::uint64_t>, Registered> registered;
};

void construct(EngineHandle* self, nb::handle transports, nb::handle routes, nb::handle staging,
               nb::handle threads, nb::handle metrics, nb::handle log, nb::handle trace,
               nb::handle config) {
  const EngineOptions options =
      to_engine_options({transports, routes, staging, threads, metrics, log, trace, config});
  const WithoutGil released;
  new (self) EngineHandle(options);
}

nb::object open(const EngineHandle& self, nb::handle name, std::string_view mode, nb::handle size,
                bool overwrite, bool strict_alignment, std::string_view cache) {
  OpenOptions options{
      .overwrite = overwrite, .strict_alignment = strict_alignment, .cache = parse_cache(cache)};
  if (!size.is_none()) options.size = to_size(size, "size");
  const auto opened = std::make_shared<std::optional<Segment>>();
  run_interruptibly([opened, engine = self.engine, name = to_name(name), mode = parse_mode(mode),
                     options] { opened->emplace(engine->open(name, mode, options)); });
  return wrap_segment(self.engine, std::move(**opened));
}

Op op_of(nb::handle request) {
  static nb::handle read;
  static nb::handle write;
  if (nb::isinstance(request, imported_type("headrace._requests", "Read", read))) return Op::read;
  if (nb::isinstance(request, imported_type("headrace._requests", "Write", write)))
    return Op::write;
  throw Error(Code::invalid_argument,
              fmt::format("a request must be a headrace.Read or Write, not {}", type_of(request)));
}

/// The buffer is taken for `use`, which need not be the request's own direction.
Request load(Cargo& cargo, nb::handle request, const BatchOptions& options,
             std::optional<Op> use = {}) {
  const Op op = op_of(request);
  SharedSegment segment = to_segment(request.attr("segment"));
  if (cargo.segments.empty() || cargo.segments.back() != segment) {
    cargo.segments.push_back(std::move(segment));
  }
  cargo.writes |= op == Op::write;
  const nb::object buffer = request.attr("buffer");
  const Memory& memory = cargo.memories.emplace_back(buffer, use.value_or(op), options.stream);
  return {.op = op,
          .checksum = truth_of(request.attr("checksum")),
          .segment = cargo.segments.back().get(),
          .memory = memory.data(),
          .length = memory.size(),
          .offset = to_size(request.attr("offset"), "offset")};
}

nb::object submit(const EngineHandle& self, const nb::iterable& requests, nb::handle priority,
                  nb::handle deadline, nb::handle stream, bool checksum) {
  const BatchOptions options = to_options(priority, deadline, stream, checksum);
  Cargo cargo;
  std::vector<Request> list;
  for (const nb::handle request : requests) {
    try {
      list.push_back(load(cargo, request, options));
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("request {}: {}", list.size(), error.what()));
    }
  }
  return Flight::launch(std::move(cargo), options,
                        [&](const BatchOptions& all) { return self.engine->submit(list, all); });
}

Explanation explain(const EngineHandle& self, nb::handle request) {
  Cargo cargo;
  // Taking a buffer to fill it would tell autograd of a change.
  const Request loaded = load(cargo, request, {}, Op::write);
  const WithoutGil released;
  return self.engine->explain(loaded);
}

nb::object read_metrics(const EngineHandle& self, std::string_view format) {
  if (format != "dict" && format != "json" && format != "prometheus") {
    throw Error(
        Code::invalid_argument,
        fmt::format("'{}' is no format for metrics: use 'dict', 'json' or 'prometheus'", format));
  }
  std::string text;
  {
    const WithoutGil released;
    const Metrics metrics = self.engine->metrics();
    text = format == "prometheus" ? metrics.prometheus() : metrics.json();
  }
  const nb::object result = nb::str(text.data(), text.size());
  return format == "dict" ? nb::module_::import_("json").attr("loads")(result) : result;
}

void register_buffer(EngineHandle& self, nb::handle buffer) {
  Registered entry{{buffer, Op::write}, {}};
  const std::pair range(entry.memory.data(), entry.memory.size());
  if (self.registered.contains(range)) return;
  {
    const WithoutGil released;
    entry.registration = self.engine->register_memory(range.first, range.second);
  }
  self.registered.try_emplace(range, std::move(entry));
}

void unregister_buffer(EngineHandle& self, nb::handle buffer) {
  const Memory memory(buffer, Op::write);
  const auto entry = self.registered.extract({memory.data(), memory.size()});
  if (!entry) throw Error(Code::not_found, "cannot unregister the buffer: it is not registered");
  const WithoutGil released;
  entry.mapped().registration.reset();
}

void close(EngineHandle& self) {
  run_interruptibly([engine = self.engine] { engine->close(); });
  const auto registered = std::exchange(self.registered, {});
  Flight::sweep();
}

}  // namespace

SharedEngine to_engine(nb::handle object) {
  EngineHandle* handle = nullptr;
  if (nb::try_cast(object, handle) && handle != nullptr) return handle->engine;
  throw Error(Code::invalid_argument,
              fmt::format("engine must be a headrace.Engine, not {}", type_of(object)));
}

void bind_engine(nb::module_& module) {
  nb::class_<EngineHandle>(module, "Engine", nb::is_weak_referenceable(),
                           "Moves bytes between memory and segments. Threads may share it.\n\n"
                           "It cannot be used after a fork: make a new one in the child.")
      .def(
          "__init__", construct, nb::kw_only(), "transports"_a = nb::none(),
          "routes"_a = nb::none(), "staging"_a = nb::none(), "threads"_a = nb::none(),
          "metrics"_a = nb::none(), "log"_a = nb::none(), "trace"_a = nb::none(),
          "config"_a = nb::none(),
          "A setting that is None comes from the environment, the settings file or its default.\n\n"
          "`transports` are those that may be used, best first, and `routes` is a list of rules\n"
          "such as {'max_size': '64KiB', 'transports': ['posix']}. `staging` bounds the memory\n"
          "for staging, and `threads` those that copy. `metrics` turns the counters on or off.\n"
          "`log` is 'off', 'warning' or 'info'. `trace` is a file to write for Perfetto, and\n"
          "`config` the settings file.")
      .def("open", open, "name"_a.none(), "mode"_a = "r", nb::kw_only(), "size"_a = nb::none(),
           "overwrite"_a = false, "strict_alignment"_a = false, "cache"_a = "auto",
           "Opens a segment: a path, or a name such as 'block:///dev/nvme1n1'.\n\n"
           "`mode` is 'r', 'r+', or 'w' to make a file of `size`. `overwrite` allows emptying a\n"
           "file, and writing to a device that holds data. `strict_alignment` refuses requests "
           "that\n"
           "would be bounced. `cache` is 'auto', 'bypass' or 'use'.")
      .def("submit", submit, "requests"_a, nb::kw_only(), "priority"_a = "normal",
           "deadline"_a = nb::none(), "stream"_a = nb::none(), "checksum"_a = false,
           "Starts any number of Read and Write requests. If one is wrong, none starts.\n\n"
           "`priority` is 'high', 'normal' or 'low'. What has not been sent `deadline` seconds "
           "from\n"
           "now fails. The transfer follows the work already on `stream`; by default, on the "
           "current\n"
           "stream of each GPU buffer. `checksum` takes the CRC32C of every request's data.")
      .def("explain", explain, "request"_a,
           "Says how a Read or Write would go, and why not another way. It moves no data.")
      .def("metrics", read_metrics, "format"_a = "dict",
           "The counters so far: a dict, or text if `format` is 'json' or 'prometheus'.")
      .def("register", register_buffer, "buffer"_a,
           "Spares direct I/O on this buffer the pinning of its pages for each request.\n\n"
           "Never required. The engine holds the buffer until `unregister` or `close`.")
      .def("unregister", unregister_buffer, "buffer"_a, "Undoes `register`.")
      .def("close", close, "Waits for the requests in flight, and closes every segment.")
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](EngineHandle& self, const nb::args& raised) {
        if (!raised.empty() && raised[0].is(PyExc_KeyboardInterrupt)) {
          Flight::cancel_reads(
              [&](const SharedSegment& each) { return engine_of(each) == self.engine; });
        }
        close(self);
      });
}

}  // namespace headrace::python
