#include <fmt/core.h>

#include "arguments.hpp"
#include "flight.hpp"
#include "integers.hpp"

namespace headrace::python {
namespace {

using namespace nb::literals;

/// `headrace.Segment`.
struct SegmentHandle {
  SharedSegment segment;
};

/// A segment's deleter, which keeps its engine open until then.
struct HoldsEngine {
  SharedEngine engine;
  void operator()(const Segment* segment) const { delete segment; }
};

/// Puts the segment's name before an error in what `convert` makes of the arguments.
template <class Convert>
auto naming(const Segment& segment, const Convert& convert) {
  try {
    return convert();
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", segment.name(), error.what()));
  }
}

Cargo load(const SegmentHandle& self, nb::handle buffer, Op op, const BatchOptions& options) {
  Cargo cargo{.segments = {self.segment}, .writes = op == Op::write};
  naming(*self.segment, [&] { cargo.memories.emplace_back(buffer, op, options.stream); });
  return cargo;
}

template <Op kOp>
nb::object transfer(const SegmentHandle& self, nb::handle buffer, nb::handle offset,
                    nb::handle priority, nb::handle deadline, nb::handle stream, bool checksum) {
  const Segment& segment = *self.segment;
  const BatchOptions options = to_options(priority, deadline, stream, checksum);
  const std::uint64_t at = naming(segment, [&] { return to_size(offset, "offset"); });
  Cargo cargo = load(self, buffer, kOp, options);
  const Memory& memory = cargo.memories.front();
  return Flight::launch(std::move(cargo), options, [&](const BatchOptions& all) {
    return kOp == Op::read ? segment.read(memory.data(), memory.size(), at, all)
                           : segment.write(memory.data(), memory.size(), at, all);
  });
}

template <Op kOp>
nb::object transfer_pieces(const SegmentHandle& self, nb::handle buffer, nb::handle offsets,
                           nb::handle lengths, nb::handle buffer_offsets, nb::handle priority,
                           nb::handle deadline, nb::handle stream, bool checksum) {
  const Segment& segment = *self.segment;
  const BatchOptions options = to_options(priority, deadline, stream, checksum);
  const Integers in_segment = naming(segment, [&] { return Integers(offsets, "offsets"); });
  const Integers sizes = naming(segment, [&] { return Integers(lengths, "lengths"); });
  const Integers in_buffer =
      naming(segment, [&] { return Integers(buffer_offsets, "buffer_offsets"); });
  const Pieces pieces{in_segment.values(), sizes.values(), in_buffer.values()};
  Cargo cargo = load(self, buffer, kOp, options);
  const Memory& memory = cargo.memories.front();
  return Flight::launch(std::move(cargo), options, [&](const BatchOptions& all) {
    return kOp == Op::read ? segment.readv(memory.data(), memory.size(), pieces, all)
                           : segment.writev(memory.data(), memory.size(), pieces, all);
  });
}

void close(const SegmentHandle& self) {
  run_interruptibly([segment = self.segment] { segment->close(); });
  Flight::sweep();
}

void bind_transfers(nb::class_<SegmentHandle>& type) {
  const auto define = [&](const char* name, auto function, const char* doc, auto... arguments) {
    type.def(name, function, "buffer"_a.none(), arguments..., nb::kw_only(),
             "priority"_a = "normal", "deadline"_a = nb::none(), "stream"_a = nb::none(),
             "checksum"_a = false, doc);
  };
  define("read", transfer<Op::read>,
         "Starts to fill all of `buffer` from `offset` on. See Engine.submit for the keywords.",
         "offset"_a = 0);
  define("write", transfer<Op::write>,
         "Starts to write all of `buffer` at `offset`. See Engine.submit for the keywords.",
         "offset"_a = 0);
  define(
      "readv", transfer_pieces<Op::read>,
      "Starts to read many pieces into one buffer, with no Python code for each.\n\n"
      "Piece i is `lengths[i]` bytes, at `offsets[i]` in the segment and at `buffer_offsets[i]`\n"
      "in the buffer. All are integer arrays in bytes, and `lengths` may be one number.",
      "offsets"_a, "lengths"_a, "buffer_offsets"_a);
  define("writev", transfer_pieces<Op::write>,
         "Starts to write many pieces of one buffer. The arguments are those of `readv`.",
         "offsets"_a, "lengths"_a, "buffer_offsets"_a);
}

}  // namespace

SharedSegment to_segment(nb::handle object) {
  SegmentHandle* handle = nullptr;
  if (nb::try_cast(object, handle) && handle != nullptr) return handle->segment;
  throw Error(Code::invalid_argument,
              fmt::format("a segment must come from Engine.open, not be {}", type_of(object)));
}

nb::object wrap_segment(SharedEngine engine, Segment segment) {
  return nb::cast(SegmentHandle{{new Segment(std::move(segment)), HoldsEngine{std::move(engine)}}});
}

SharedEngine engine_of(const SharedSegment& segment) {
  const auto* holder = std::get_deleter<HoldsEngine>(segment);
  return holder != nullptr ? holder->engine : nullptr;
}

void bind_segment(nb::module_& module) {
  nb::class_<SegmentHandle> type(module, "Segment", nb::is_weak_referenceable(),
                                 "An open file, device or volume. Threads may share it.");
  bind_transfers(type);
  type.def_prop_ro(
          "name", [](const SegmentHandle& self) { return to_text(self.segment->name()); },
          "The name that it was opened by.")
      .def_prop_ro(
          "size", [](const SegmentHandle& self) { return self.segment->size(); },
          "Its size in bytes.")
      .def_prop_ro(
          "alignment", [](const SegmentHandle& self) { return self.segment->alignment(); },
          "Requests whose offset, length and address are multiples of this are not bounced.")
      .def(
          "info", [](const SegmentHandle& self) { return self.segment->info(); },
          nb::call_guard<WithoutGil>(), "What is known of the segment now.")
      .def(
          "overlaps",
          [](const SegmentHandle& self, nb::handle other) {
            return self.segment->overlaps(*to_segment(other));
          },
          "other"_a, "Whether the two have stored bytes in common, under whatever names.")
      .def(
          "flush",
          [](const SegmentHandle& self) {
            run_interruptibly([segment = self.segment] { segment->flush(); });
            Flight::sweep();
          },
          "Waits for the writes submitted so far, and makes those that succeeded durable.")
      .def(
          "resize",
          [](const SegmentHandle& self, nb::handle size) {
            run_interruptibly([segment = self.segment, bytes = to_size(size, "size")] {
              segment->resize(bytes);
            });
          },
          "size"_a, "Grows a file with preallocated zeros, or shrinks it.")
      .def(
          "discard",
          [](const SegmentHandle& self, nb::handle offset, nb::handle length) {
            run_interruptibly([segment = self.segment, at = to_size(offset, "offset"),
                               bytes = to_size(length, "length")] { segment->discard(at, bytes); });
          },
          "offset"_a, "length"_a,
          "Waits for the requests submitted so far, and gives a range's space back.\n\n"
          "The range then reads as zeros, unless `info().discard_zeroes` is false.")
      .def("close", close,
           "Waits for the requests in flight, and releases the file or device. Does not flush.")
      .def("__enter__", [](nb::object self) { return self; })
      .def(
          "__exit__",
          [](const SegmentHandle& self, const nb::args& raised) {
            if (!raised.empty() && raised[0].is(PyExc_KeyboardInterrupt)) {
              Flight::cancel_reads([&](const SharedSegment& each) { return each == self.segment; });
            }
            close(self);
          })
      .def("__repr__", [](const SegmentHandle& self) {
        return to_text(fmt::format("<headrace.Segment {}>", self.segment->name()));
      });
}

}  // namespace headrace::python
