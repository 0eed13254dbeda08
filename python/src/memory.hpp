#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "bindings.hpp"

namespace headrace::python {

/// The bytes of a Python object, with no copy. They stay in place while this lives. Make and
/// destroy it with the GIL held.
class Memory {
 public:
  /// Takes a PyTorch tensor, or an object with the buffer protocol, the CUDA array interface or
  /// DLPack. `Op::read` is going to fill it. `stream` is the one that the caller named, if any.
  /// Throws `invalid_argument` if the object is not contiguous or cannot serve `op`.
  Memory(nb::handle object, Op op, std::optional<Stream> stream = {});
  Memory(Memory&& other) noexcept;
  Memory& operator=(Memory&&) = delete;
  ~Memory();

  std::byte* data() const { return data_; }
  std::uint64_t size() const { return size_; }
  bool on_host() const { return !stream_; }

  /// For GPU memory, the stream that a transfer must follow: the caller's, or else the current one
  /// of the library that the object belongs to.
  std::optional<Stream> stream() const { return stream_; }

  /// The object that this holds a reference to.
  nb::handle owner() const { return buffer_.obj != nullptr ? buffer_.obj : owner_.ptr(); }

 private:
  void take(nb::handle object, Op op, std::optional<Stream> stream);
  void take_buffer(Op op);
  void take_torch(nb::handle tensor, Op op, std::optional<Stream> stream);
  bool ask_torch_in_c(nb::handle tensor, std::optional<Stream> stream);
  void ask_torch_in_python(nb::handle tensor, std::optional<Stream> stream);
  void take_cuda_array(nb::handle array, Op op, std::optional<Stream> stream);
  void take_dlpack(nb::handle array, Op op, std::optional<Stream> stream);

  std::byte* data_ = nullptr;
  std::uint64_t size_ = 0;
  std::optional<Stream> stream_;
  Py_buffer buffer_{};
  nb::object owner_;
};

/// Makes `options` follow the streams of all the GPU memory. It borrows the result.
[[nodiscard]] std::vector<Stream> follow_streams(std::span<const Memory> memories,
                                                 BatchOptions& options);

/// A class of a library that the program has imported, or null. Never imports it.
nb::handle imported_type(const char* library, const char* name, nb::handle& cache);

/// The extent of an array in row-major order, in the unit of `item` and `strides`. Refuses any
/// other order. No strides mean that order.
using Extents = std::span<const std::int64_t>;
std::uint64_t contiguous_extent(Extents shape, Extents strides, std::int64_t item);

/// Why an object cannot be used. `Memory` adds the operation and the object's type.
[[noreturn]] void refuse_memory(std::string_view why);

inline constexpr std::string_view kNotContiguous =
    "it is not contiguous; use a contiguous one, as from .contiguous() or np.ascontiguousarray()";
inline constexpr std::string_view kImmutable =
    "it is immutable; use a writable buffer, such as a bytearray, a NumPy array or a tensor";

}  // namespace headrace::python
