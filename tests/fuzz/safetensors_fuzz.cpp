#include <algorithm>
#include <cstring>
#include <set>

#include "require.hpp"
#include "tensors/header.hpp"
#include "tensors/index.hpp"
#include "tensors/layout.hpp"

namespace headrace::test {
namespace {

using namespace detail::tensors;

constexpr std::uint64_t kDeviceBytes = std::uint64_t{1} << 60;

/// The container begins with `start`, and has spaces from there to `size`.
std::optional<Header> try_read(std::string_view start, std::uint64_t size, bool is_file) {
  const auto read = [&](std::span<char> into, std::uint64_t offset) {
    require(offset <= size && into.size() <= size - offset, "no read passes the end");
    std::fill(into.begin(), into.end(), ' ');
    start.copy(into.data(), into.size(), offset);
  };
  try {
    return read_header({"fuzz", size, is_file, read});
  } catch (const Error& error) {
    require(error.code() == Code::corrupt, "a refusal is corrupt");
    return std::nullopt;
  }
}

void check_slices(const TensorInfo& tensor) {
  for (int dim = 0; dim < std::ssize(tensor.shape); ++dim) {
    const std::uint64_t size = tensor.shape[dim];
    try {
      require(Part::slice(tensor, dim, 0, size / 3).bytes() +
                      Part::slice(tensor, dim, size / 3, size).bytes() ==
                  tensor.bytes,
              "slices add up to their tensor");
    } catch (const Error& error) {
      require(error.code() == Code::misaligned && bits_of(tensor.dtype) < 8,
              "only a slice through a byte is refused");
    }
  }
}

void check_round_trip(const Header& header) {
  std::vector<Tensor> tensors;
  tensors.reserve(header.tensors.size());
  for (const TensorInfo& info : header.tensors) {
    tensors.push_back({info.name, info.dtype, info.shape, &header});
  }
  const Layout layout = lay_out(tensors, header.metadata, "fuzz");
  const std::optional<Header> again = try_read(layout.header, layout.size(), true);
  require(again && again->metadata == header.metadata, "what was read can be written and read");
  const auto same = [](const TensorInfo& a, const TensorInfo& b) {
    return a.name == b.name && a.dtype == b.dtype && a.shape == b.shape && a.bytes == b.bytes;
  };
  require(std::ranges::is_permutation(again->tensors, header.tensors, same),
          "writing keeps every tensor");
}

void check_header(std::string_view json) {
  const std::uint64_t length = json.size();
  std::string start(kLengthBytes, '\0');
  std::memcpy(start.data(), &length, sizeof length);
  start += json;
  const std::optional<Header> header = try_read(start, kDeviceBytes, false);
  if (!header) return;

  std::uint64_t end = start.size();
  std::set<std::string> names;
  for (const TensorInfo& tensor : header->tensors) {
    require(tensor.offset == end, "tensors lie end to end");
    require(bytes_of(tensor.dtype, tensor.shape) == tensor.bytes, "bytes match the shape");
    require(names.insert(tensor.name).second, "names differ");
    check_slices(tensor);
    end += tensor.bytes;
  }
  require(try_read(start, end, true).has_value(), "a file of the exact size is accepted");
  require(!try_read(start, end - 1, false), "a byte too few is refused");
  require(!try_read(start, end + 1, true), "a byte too many is refused");
  check_round_trip(*header);
}

void check_index(std::string_view json) {
  try {
    for (const auto& [name, shard] : parse_index(json, "fuzz")) {
      require(!shard.starts_with('/') && ("/" + shard + "/").find("/../") == std::string::npos,
              "no shard is outside the folder");
    }
  } catch (const Error& error) {
    require(error.code() == Code::corrupt, "a refusal is corrupt");
  }
}

}  // namespace
}  // namespace headrace::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string text(data, size);
  headrace::test::try_read(text, size, true);
  headrace::test::check_header(text);
  // Braces around it let the dictionary's entries reach the later checks at once.
  headrace::test::check_header('{' + text + '}');
  headrace::test::check_index(text);
  return 0;
}
