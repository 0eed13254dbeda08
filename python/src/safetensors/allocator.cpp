#include "safetensors/allocator.hpp"

#include <fmt/core.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>

#include "arguments.hpp"

namespace headrace::python {
namespace {

using safetensors::Part;

constexpr std::size_t kTensorsAtOnce = 512;
constexpr std::uint64_t kBytesAtOnce = 16 * kMiB;
constexpr std::uint64_t kHugePageBytes = 2 * kMiB;

/// PyTorch does not ask for huge pages, and faulting small ones in takes longer than the read.
void prefer_huge_pages(void* memory, std::size_t size) {
  if (std::align(kHugePageBytes, kHugePageBytes, memory, size) == nullptr) return;
  ::madvise(memory, size - size % kHugePageBytes, MADV_HUGEPAGE);
}

[[noreturn]] void refuse(Code code, const Part& part, std::string_view why) {
  throw Error(code, fmt::format("cannot load tensor {}: {}",
                                nb::repr(nb::cast(part.tensor().name)).c_str(), why));
}

}  // namespace

nb::tuple to_tuple(const safetensors::Shape& shape) { return nb::tuple(nb::cast(shape)); }

void Allocator::make_more() {
  const std::size_t end = std::min(parts_.size(), addresses_.size() + kTensorsAtOnce);
  for (std::uint64_t bytes = 0; addresses_.size() < end && bytes < kBytesAtOnce;) {
    const Part& part = parts_[addresses_.size()];
    nb::object& first = first_of_kind_[{part.tensor().dtype, part.shape()}];
    const nb::object tensor =
        first.is_valid() ? framework_.empty_like(first) : first = make_first_of_its_kind(part);
    tensors_[nb::cast(part.tensor().name)] = tensor;
    addresses_.push_back(address_of(tensor));
    if (!stream_) prefer_huge_pages(addresses_.back(), part.bytes());
    bytes += part.bytes();
  }
}

nb::object Allocator::make_first_of_its_kind(const Part& part) {
  nb::object tensor;
  try {
    tensor = framework_.empty(to_string(part.tensor().dtype), to_tuple(part.shape()));
  } catch (nb::python_error& error) {
    // The format allows shapes that a framework refuses. Lack of memory is passed on as it is.
    const bool ours = nb::hasattr(error.value(), "code");
    if (!ours && part.bytes() > 0 && !error.matches(PyExc_ValueError)) throw;
    refuse(Code::unsupported, part, cause_of(error));
  }
  const Memory memory(tensor, Op::read, stream_);
  if (memory.size() != part.bytes()) refuse(Code::unsupported, part, "it was given another size");
  require_reachable(engine_, memory);
  stream_ = memory.stream();
  return tensor;
}

void* Allocator::address_of(nb::handle tensor) const {
  if (framework_.address.is_none()) return Memory(tensor, Op::read).data();
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(framework_.address(tensor)));
}

}  // namespace headrace::python
