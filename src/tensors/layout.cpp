#include "tensors/layout.hpp"

#include <endian.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/align.hpp"

namespace headrace::detail::tensors {
namespace {

[[noreturn]] void refuse(std::string_view destination, std::string_view why) {
  throw Error(Code::invalid_argument, fmt::format("{}: cannot save to it: {}", destination, why));
}

std::string json_string(const std::string& text, std::string_view destination) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    refuse(destination, fmt::format("{} is not valid UTF-8", quote(text)));
  }
}

/// Wider types first, so that each tensor is aligned for readers that map the file.
std::vector<const Tensor*> in_stored_order(std::span<const Tensor> tensors,
                                           std::string_view destination) {
  std::vector<const Tensor*> order;
  order.reserve(tensors.size());
  std::unordered_set<std::string_view> names(tensors.size());
  for (const Tensor& tensor : tensors) {
    if (tensor.name == kMetadataKey) refuse(destination, "no tensor may be named __metadata__");
    if (!names.insert(tensor.name).second) {
      refuse(destination, fmt::format("two tensors are named {}", quote(tensor.name)));
    }
    order.push_back(&tensor);
  }
  std::stable_sort(order.begin(), order.end(), [](const Tensor* a, const Tensor* b) {
    return bits_of(a->dtype) > bits_of(b->dtype);
  });
  return order;
}

void add_metadata(std::string& json, const Metadata& metadata, std::string_view destination) {
  if (metadata.empty()) return;
  json += fmt::format("\"{}\":{{", kMetadataKey);
  for (const auto& [key, value] : metadata) {
    json += json_string(key, destination) + ':' + json_string(value, destination) + ',';
  }
  json.back() = '}';
  json += ',';
}

void add_tensor(Layout& layout, const Tensor& tensor, std::string_view destination) {
  constexpr std::uint64_t kMaxDataBytes = std::numeric_limits<std::uint64_t>::max() / 4;
  const std::optional<std::uint64_t> bytes = bytes_of(tensor.dtype, tensor.shape);
  if (!bytes || *bytes > kMaxDataBytes - layout.data_bytes) {
    refuse(destination, fmt::format("tensor {}, {}, is too large, or not a whole number of bytes",
                                    quote(tensor.name), describe(tensor.dtype, tensor.shape)));
  }
  if (*bytes > 0 && tensor.data == nullptr) {
    refuse(destination, fmt::format("tensor {} has no memory", quote(tensor.name)));
  }
  fmt::format_to(std::back_inserter(layout.header),
                 R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}},)",
                 json_string(tensor.name, destination), to_string(tensor.dtype),
                 fmt::join(tensor.shape, ","), layout.data_bytes, layout.data_bytes + *bytes);
  if (*bytes > 0) layout.data.emplace_back(static_cast<const std::byte*>(tensor.data), *bytes);
  layout.data_bytes += *bytes;
}

}  // namespace

Layout lay_out(std::span<const Tensor> tensors, const Metadata& metadata,
               std::string_view destination) {
  Layout layout;
  std::string& header = layout.header;
  header = std::string(kLengthBytes, '\0') + '{';
  add_metadata(header, metadata, destination);
  for (const Tensor* tensor : in_stored_order(tensors, destination)) {
    add_tensor(layout, *tensor, destination);
  }
  if (header.back() == ',') header.pop_back();
  header += '}';
  header.resize(align_up(header.size(), kDataAlignment), ' ');

  const std::uint64_t length = header.size() - kLengthBytes;
  if (length > kMaxHeaderBytes) {
    refuse(destination, fmt::format("the header would have {} bytes, over the limit of 100 MB; "
                                    "save fewer tensors or less metadata in one file",
                                    length));
  }
  const std::uint64_t stored = htole64(length);
  std::memcpy(header.data(), &stored, sizeof stored);
  return layout;
}

}  // namespace headrace::detail::tensors
