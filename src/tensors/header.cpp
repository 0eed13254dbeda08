#include "tensors/header.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

namespace headrace::detail::tensors {
namespace {

/// The usual reasons why a file's first bytes make no sense as a length.
std::string_view guess_what_it_is(std::string_view start) {
  if (start == "version ") return "it looks like a Git LFS pointer; run git lfs pull";
  if (start.starts_with("PK\3\4")) return "it looks like a ZIP archive, as torch.save writes";
  return "it is damaged, or not a safetensors file";
}

std::uint64_t read_length(const Container& container) {
  const std::string_view name = container.name;
  if (container.size < kLengthBytes) {
    refuse_load(name, fmt::format("it is truncated: it has only {} bytes", container.size));
  }
  std::array<char, kLengthBytes> start{};
  container.read(start, 0);
  const std::uint64_t length = le64toh(std::bit_cast<std::uint64_t>(start));
  if (length == 0) {
    refuse_load(name, "it has no header: nothing was saved there, or the last save did not finish");
  }
  if (length > kMaxHeaderBytes) {
    refuse_load(name, fmt::format("its header would have {} bytes, over the limit of 100 MB; {}",
                                  length, guess_what_it_is({start.data(), start.size()})));
  }
  if (length > container.size - kLengthBytes) {
    refuse_load(name, fmt::format("it is truncated: it has {} bytes, and its header ends at {}",
                                  container.size, kLengthBytes + length));
  }
  return length;
}

/// The tensors must cover the data with no gap and no overlap.
void place_tensors(std::vector<TensorInfo>& tensors, std::uint64_t data_begin,
                   const Container& container) {
  const auto stored_before = [](const TensorInfo& a, const TensorInfo& b) {
    return std::tie(a.offset, a.bytes) < std::tie(b.offset, b.bytes);
  };
  if (!std::is_sorted(tensors.begin(), tensors.end(), stored_before)) {
    std::stable_sort(tensors.begin(), tensors.end(), stored_before);
  }
  std::uint64_t covered = 0;
  const std::uint64_t room = container.size - data_begin;
  for (TensorInfo& tensor : tensors) {
    if (tensor.offset != covered) {
      refuse_load(
          container.name,
          fmt::format("tensor {} {}: its data begins at {}, where {} is due", quote(tensor.name),
                      tensor.offset < covered ? "overlaps another" : "follows a gap", tensor.offset,
                      covered));
    }
    if (tensor.bytes > room - covered) {
      refuse_load(
          container.name,
          fmt::format("it is truncated: it has {} bytes of data, and its header lists {}; "
                      "tensor {} is the first that is cut short",
                      room, tensors.back().offset + tensors.back().bytes, quote(tensor.name)));
    }
    covered += tensor.bytes;
    tensor.offset += data_begin;
  }
  if (container.is_file && covered < room) {
    refuse_load(container.name, fmt::format("{} bytes follow its last tensor", room - covered));
  }
}

}  // namespace

Header read_header(const Container& container) {
  const std::uint64_t length = read_length(container);
  std::string json(length, '\0');
  container.read(json, kLengthBytes);
  Header header = parse_header_json(json, container.name);
  if (const TensorInfo* twin = find_namesake(header.tensors)) {
    refuse_load(container.name, fmt::format("it has two tensors named {}", quote(twin->name)));
  }
  place_tensors(header.tensors, kLengthBytes + length, container);
  return header;
}

}  // namespace headrace::detail::tensors
