#pragma once

#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "safetensors/common.hpp"

namespace headrace::python {

/// `headrace._frameworks.Allocator`.
struct Framework {
  nb::handle empty;
  nb::handle empty_like;
  nb::handle address;
};

/// Makes a framework's tensor for each part, in order. Use it with the GIL held.
class Allocator {
 public:
  Allocator(const Engine& engine, std::span<const safetensors::Part> parts, Framework framework)
      : engine_(engine), parts_(parts), framework_(framework) {}

  /// Makes the next few: enough that the GIL seldom changes hands, and few enough that their
  /// reading starts soon.
  void make_more();

  /// The memory of those made so far. It needs no GIL.
  std::span<void* const> addresses() const { return addresses_; }

  /// The stream that the framework allocated on. Earlier work there may still use the memory.
  std::optional<Stream> stream() const { return stream_; }

  /// By name.
  const nb::dict& tensors() const { return tensors_; }

 private:
  nb::object make_first_of_its_kind(const safetensors::Part& part);
  void* address_of(nb::handle tensor) const;

  const Engine& engine_;
  std::span<const safetensors::Part> parts_;
  Framework framework_;
  std::map<std::tuple<safetensors::Dtype, const safetensors::Shape&>, nb::object> first_of_kind_;
  std::vector<void*> addresses_;
  std::optional<Stream> stream_;
  nb::dict tensors_;
};

nb::tuple to_tuple(const safetensors::Shape& shape);

}  // namespace headrace::python
