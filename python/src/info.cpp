#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"

namespace headrace::python {
namespace {

/// A class of read-only fields, which its `repr` lists.
template <class T>
class Record {
 public:
  Record(nb::module_& module, const char* name, const char* doc) : type_(module, name, doc) {
    type_.attr("_fields") = fields_;
    type_.def("__repr__", [name](nb::handle self) {
      nb::list parts;
      for (const nb::handle field : self.attr("_fields")) {
        parts.append(nb::str("{}={!r}").format(field, self.attr(field)));
      }
      return nb::str("{}({})").format(name, nb::str(", ").attr("join")(parts));
    });
  }

  template <class Field>
  Record& field(const char* name, Field T::*member, const char* doc) {
    fields_.append(name);
    type_.def_prop_ro(
        name, [member](const T& record) { return convert(record.*member); }, doc);
    return *this;
  }

  /// Gives `str` a text for people.
  void text(std::string (*describe)(const T&)) {
    type_.def("__str__", [describe](const T& record) { return to_text(describe(record)); });
  }

 private:
  template <class Value>
  static nb::object convert(const Value& value) {
    return nb::cast(value, nb::rv_policy::copy);
  }
  static nb::object convert(const std::string& text) { return to_text(text); }
  static nb::object convert(Buffering why) { return to_text(to_string(why)); }
  static nb::object convert(SegmentKind kind) { return to_text(to_string(kind)); }
  static nb::object convert(const std::vector<std::string>& texts) {
    nb::list list;
    for (const std::string& text : texts) list.append(to_text(text));
    return list;
  }

  nb::class_<T> type_;
  nb::list fields_;
};

std::string describe(const Explanation& way) {
  std::string text = fmt::format("{}, {} memory: {}, {}, {}\n  rule: {}", way.segment, way.memory,
                                 way.transport, way.staged ? "staged" : "not staged",
                                 way.buffering == Buffering::none
                                     ? "direct I/O"
                                     : fmt::format("page cache ({})", to_string(way.buffering)),
                                 way.rule);
  for (const RouteChoice& choice : way.route) {
    text += fmt::format("\n  {}{}: {}", choice.transport,
                        choice.mode.empty() ? "" : " (" + choice.mode + ")",
                        choice.passed_over_because.empty() ? "chosen" : choice.passed_over_because);
  }
  return text;
}

}  // namespace

void bind_info(nb::module_& module) {
  Record<RouteChoice>(module, "RouteChoice", "Why a transport does or does not serve a segment.")
      .field("transport", &RouteChoice::transport, "The transport's name.")
      .field("passed_over_because", &RouteChoice::passed_over_because,
             "Empty for the transport that was chosen.")
      .field("mode", &RouteChoice::mode,
             "How it reaches a GPU by itself, such as 'direct'; or empty.");

  Record<Explanation>(module, "Explanation", "The way that a request would take. Print it.")
      .field("segment", &Explanation::segment, "For a volume, the member with the first byte.")
      .field("memory", &Explanation::memory, "'host', or a platform such as 'cuda'.")
      .field("rule", &Explanation::rule, "The rule that matched.")
      .field("transport", &Explanation::transport, "The transport that would serve it.")
      .field("staged", &Explanation::staged, "Whether it would go through a staging chunk.")
      .field("buffering", &Explanation::buffering, "Why it would use the page cache, or 'none'.")
      .field("route", &Explanation::route, "The verdict on each transport.")
      .text(describe);

  Record<SegmentInfo>(module, "SegmentInfo", "What was known of a segment at the time of asking.")
      .field("name", &SegmentInfo::name, "The name that it was opened by.")
      .field("kind", &SegmentInfo::kind, "The scheme of its name, such as 'file'.")
      .field("size", &SegmentInfo::size, "In bytes.")
      .field("alignment", &SegmentInfo::alignment, "For offsets and lengths, to avoid a bounce.")
      .field("memory_alignment", &SegmentInfo::memory_alignment, "The same for addresses.")
      .field("direct_io", &SegmentInfo::direct_io, "Whether it can bypass the page cache.")
      .field("users", &SegmentInfo::users, "Who uses the device.")
      .field("signatures", &SegmentInfo::signatures, "What is on the device.")
      .field("holders", &SegmentInfo::holders,
             "The device-mapper, RAID and cache devices built on it.")
      .field("model", &SegmentInfo::model, "What the drive calls itself, or empty.")
      .field("serial", &SegmentInfo::serial, "The drive's serial number, or empty.")
      .field("stable_id", &SegmentInfo::stable_id, "Names the device across boots, or is empty.")
      .field("nvme_transport", &SegmentInfo::nvme_transport, "Such as 'pcie' or 'tcp', or empty.")
      .field("nvme_subsystem", &SegmentInfo::nvme_subsystem, "The subsystem's NQN, or empty.")
      .field("nvme_paths", &SegmentInfo::nvme_paths, "Each path to an NVMe namespace.")
      .field("numa_node", &SegmentInfo::numa_node, "The device's node, if the kernel tells.")
      .field("discard_zeroes", &SegmentInfo::discard_zeroes,
             "Whether a discarded range reads as zeros.")
      .field("cached_bytes", &SegmentInfo::cached_bytes, "In the page cache, if the kernel tells.")
      .field("transport", &SegmentInfo::transport, "The transport that serves it.")
      .field("route", &SegmentInfo::route, "The verdict on each transport, best first.")
      .field("stripe", &SegmentInfo::stripe, "A volume's stripe, or 0 if it is joined.")
      .field("members", &SegmentInfo::members,
             "A volume's members, with the size that it uses of each.");

  Record<Diagnosis>(module, "Diagnosis", "Whether a transport, platform or kernel feature works.")
      .field("kind", &Diagnosis::kind, "'transport', 'platform' or 'system'.")
      .field("name", &Diagnosis::name, "Such as 'uring' or 'cuda'.")
      .field("usable", &Diagnosis::usable, "Whether it can be used here.")
      .field("detail", &Diagnosis::detail, "What was found, or why it cannot be used.")
      .field("remedy", &Diagnosis::remedy, "How to mend it. Empty if there is nothing to mend.");
}

}  // namespace headrace::python
