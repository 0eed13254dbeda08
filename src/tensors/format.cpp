#include "tensors/format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace headrace::detail::tensors {

const TensorInfo* find_namesake(std::span<const TensorInfo> tensors) {
  // Sorting hashes is several times quicker than a set of strings, and no input makes it quadratic.
  std::vector<std::pair<std::size_t, const TensorInfo*>> keys;
  keys.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) {
    keys.emplace_back(std::hash<std::string>()(tensor.name), &tensor);
  }
  const auto before = [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : a.second->name < b.second->name;
  };
  std::sort(keys.begin(), keys.end(), before);
  const auto twin = std::adjacent_find(keys.begin(), keys.end(), std::not_fn(before));
  return twin == keys.end() ? nullptr : twin->second;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kShown = 200;
  return nlohmann::json(text.substr(0, kShown))
             .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) +
         (text.size() > kShown ? "..." : "");
}

std::string describe(Dtype dtype, const Shape& shape) {
  constexpr std::size_t kShown = 16;
  return fmt::format("{} [{}{}]", to_string(dtype),
                     fmt::join(std::span(shape).first(std::min(shape.size(), kShown)), ", "),
                     shape.size() > kShown ? ", ..." : "");
}

void refuse_load(std::string_view source, std::string_view why, Code code) {
  throw Error(code, fmt::format("{}: cannot load it: {}", source, why));
}

}  // namespace headrace::detail::tensors
