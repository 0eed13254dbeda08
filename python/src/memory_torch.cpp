// PyTorch's own `__dlpack__` takes microseconds, refuses parameters and the tensors of another GPU,
// and loses the sign of a negated view. So its tensors are asked directly.

#include <fmt/core.h>

#include "arguments.hpp"
#include "memory.hpp"

namespace headrace::python {
namespace {

bool is_true(const nb::object& flag) { return flag.is(Py_True); }

Stream current_stream(nb::handle tensor) {
  const nb::object cuda = nb::module_::import_("torch").attr("cuda");
  return *to_stream(cuda.attr("current_stream")(tensor.attr("get_device")()));
}

}  // namespace

void Memory::take_torch(nb::handle tensor, Op op, std::optional<Stream> stream) {
  if (!is_true(tensor.attr("is_cpu"))) {
    if (!is_true(tensor.attr("is_cuda"))) {
      refuse_memory(fmt::format("it is on the device {}; use a CPU or CUDA tensor",
                                text_of(tensor.attr("device"))));
    }
    stream_ = stream ? *stream : current_stream(tensor);
  }
  if (!is_true(tensor.attr("is_contiguous")())) refuse_memory(kNotContiguous);
  if (is_true(tensor.attr("is_conj")()) || is_true(tensor.attr("is_neg")())) {
    refuse_memory(
        "it is a conjugated or negated view, whose bytes are not its values; use "
        ".resolve_conj().resolve_neg()");
  }
  // The storage, because assigning to `tensor.data` would free the memory under the tensor.
  owner_ = tensor.attr("untyped_storage")();
  data_ = reinterpret_cast<std::byte*>(nb::cast<std::uintptr_t>(tensor.attr("data_ptr")()));
  size_ = nb::cast<std::uint64_t>(tensor.attr("nbytes"));
  if (size_ > 0 && (data_ == nullptr || nb::cast<std::uint64_t>(owner_.attr("nbytes")()) < size_)) {
    refuse_memory("it has no memory of its own; for a DTensor, use .to_local()");
  }
  // Autograd then refuses a backward pass that saved the old values.
  if (op == Op::read && is_true(tensor.attr("requires_grad"))) {
    nb::module_::import_("torch.autograd.graph").attr("increment_version")(tensor);
  }
}

}  // namespace headrace::python
