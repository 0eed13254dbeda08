// PyTorch's own `__dlpack__` takes microseconds, refuses parameters and the tensors of another GPU,
// and loses the sign of a negated view. So its tensors are asked directly.

#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <array>

#include "arguments.hpp"
#include "memory.hpp"

namespace headrace::python {
namespace {

/// The table of C functions that DLPack 1.3 lets a tensor class offer.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older_api;
  std::array<const void*, 3> owning_conversions;
  int (*describe)(void* tensor, nb::dlpack::dltensor* description);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

const ExchangeApi* exchange_api(nb::handle tensor) {
  // Asked of the instance, where a miss raises nothing and so costs an older PyTorch little.
  const nb::object capsule = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
  if (capsule.is_none()) return nullptr;
  const auto* api =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return api != nullptr && api->major_version == 1 && api->describe != nullptr ? api : nullptr;
}

bool is_true(const nb::object& flag) { return flag.is(Py_True); }

constexpr std::string_view kNotItsValues =
    "it is a conjugated or negated view, whose bytes are not its values; use "
    ".resolve_conj().resolve_neg()";

}  // namespace

void Memory::take_torch(nb::handle tensor, Op op, std::optional<Stream> stream) {
  if (!ask_torch_in_c(tensor, stream)) {
    PyErr_Clear();
    ask_torch_in_python(tensor, stream);
  }
  if (is_true(tensor.attr("is_neg")())) refuse_memory(kNotItsValues);
  // The storage, because assigning to `tensor.data` would free the memory under the tensor.
  owner_ = tensor.attr("untyped_storage")();
  if (size_ > 0 && (data_ == nullptr || nb::cast<std::uint64_t>(owner_.attr("nbytes")()) < size_)) {
    refuse_memory("it has no memory of its own; for a DTensor, use .to_local()");
  }
  // Autograd then refuses a backward pass that saved the old values.
  if (op == Op::read && is_true(tensor.attr("requires_grad"))) {
    nb::module_::import_("torch.autograd.graph").attr("increment_version")(tensor);
  }
}

/// Saves a third of a microsecond, and several on a GPU. False for an older PyTorch or an odd
/// tensor.
bool Memory::ask_torch_in_c(nb::handle tensor, std::optional<Stream> stream) {
  const ExchangeApi* api = exchange_api(tensor);
  nb::dlpack::dltensor facts;
  if (api == nullptr || api->describe(tensor.ptr(), &facts) != 0) return false;
  const auto code = static_cast<nb::dlpack::dtype_code>(facts.dtype.code);
  if (code == nb::dlpack::dtype_code::Complex || code == nb::dlpack::dtype_code::Bcomplex ||
      facts.dtype.bits % 8 != 0 || facts.dtype.lanes != 1 || facts.strides == nullptr) {
    return false;
  }
  const auto [kind, number] = facts.device;
  if (kind == nb::device::cuda::value) {
    if (!stream && api->current_stream(kind, number, &stream.emplace().handle) != 0) return false;
    stream_ = stream;
  } else if (kind != nb::device::cpu::value) {
    return false;
  }
  const std::size_t rank = facts.ndim;
  size_ = contiguous_extent({facts.shape, rank}, {facts.strides, rank}, 1) * (facts.dtype.bits / 8);
  data_ = static_cast<std::byte*>(facts.data) + facts.byte_offset;
  return true;
}

void Memory::ask_torch_in_python(nb::handle tensor, std::optional<Stream> stream) {
  if (is_true(tensor.attr("is_cuda"))) {
    const nb::object cuda = nb::module_::import_("torch").attr("cuda");
    stream_ = stream ? stream : to_stream(cuda.attr("current_stream")(tensor.attr("device")));
  } else if (!is_true(tensor.attr("is_cpu"))) {
    refuse_memory(fmt::format("it is on the device {}; use a CPU or CUDA tensor",
                              text_of(tensor.attr("device"))));
  }
  if (!is_true(tensor.attr("is_contiguous")())) refuse_memory(kNotContiguous);
  if (is_true(tensor.attr("is_conj")())) refuse_memory(kNotItsValues);
  data_ = reinterpret_cast<std::byte*>(nb::cast<std::uintptr_t>(tensor.attr("data_ptr")()));
  size_ = nb::cast<std::uint64_t>(tensor.attr("nbytes"));
}

}  // namespace headrace::python
