#include <fmt/core.h>

#include <numeric>

#include "tensors/format.hpp"

namespace headrace::safetensors {
namespace {

using namespace detail::tensors;

[[noreturn]] void refuse(Code code, const TensorInfo& tensor, std::string_view why) {
  throw Error(code, fmt::format("tensor {}, {}: cannot slice it: {}", quote(tensor.name),
                                describe(tensor.dtype, tensor.shape), why));
}

std::size_t axis_of(const TensorInfo& tensor, int dim) {
  const std::int64_t count = std::ssize(tensor.shape);
  if (dim < -count || dim >= count) {
    refuse(Code::out_of_range, tensor, fmt::format("it has no dimension {}", dim));
  }
  return dim < 0 ? dim + count : dim;
}

std::uint64_t product(std::span<const std::uint64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{1}, std::multiplies());
}

}  // namespace

Part Part::slice(const TensorInfo& tensor, int dim, std::uint64_t begin, std::uint64_t end) {
  const std::size_t axis = axis_of(tensor, dim);
  const std::uint64_t size = tensor.shape[axis];
  if (begin > end || end > size) {
    refuse(Code::out_of_range, tensor,
           fmt::format("{}:{} is no range within the {} of dimension {}", begin, end, size, dim));
  }
  Part part(tensor);
  if (end - begin == size) return part;
  part.sliced_shape_ = tensor.shape;
  part.sliced_shape_[axis] = end - begin;
  part.run_bytes_ = 0;
  if (begin == end || tensor.bytes == 0) return part;

  const std::span sizes(tensor.shape);
  const std::uint64_t step_bits = product(sizes.subspan(axis + 1)) * bits_of(tensor.dtype);
  if (((begin * step_bits) | (end * step_bits) | (size * step_bits)) % 8 != 0) {
    refuse(Code::misaligned, tensor,
           fmt::format("{}:{} of dimension {} would cut through a byte", begin, end, dim));
  }
  part.runs_ = product(sizes.first(axis));
  part.run_bytes_ = (end - begin) * step_bits / 8;
  part.stride_ = size * step_bits / 8;
  part.skip_ = begin * step_bits / 8;
  return part;
}

Part Part::split(const TensorInfo& tensor, int dim, std::uint64_t rank, std::uint64_t ranks) {
  const std::uint64_t size = tensor.shape[axis_of(tensor, dim)];
  if (rank >= ranks) {
    refuse(Code::invalid_argument, tensor,
           fmt::format("there is no rank {} among {}; they count from 0", rank, ranks));
  }
  // Frameworks share out a remainder in different ways, so any guess would be wrong for some.
  if (size % ranks != 0) {
    refuse(Code::invalid_argument, tensor,
           fmt::format("the {} of dimension {} do not divide among {} ranks; give each rank's "
                       "range as a slice",
                       size, dim, ranks));
  }
  return slice(tensor, dim, size / ranks * rank, size / ranks * (rank + 1));
}

}  // namespace headrace::safetensors
