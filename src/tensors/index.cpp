#include "tensors/index.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tensors/format.hpp"

namespace headrace::detail::tensors {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

bool matches(const char* pattern, const std::string& name) {
  return ::fnmatch(pattern, name.c_str(), FNM_CASEFOLD) == 0;
}

/// Symbolic links are left alone: the hub's cache makes every shard one, to another folder.
bool stays_in_folder(const std::string& shard) {
  const fs::path path(shard);
  return !shard.empty() && shard.find('\0') == std::string::npos && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

Json parse_json(std::string_view json, std::string_view source) {
  try {
    return Json::parse(json);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    refuse_load(source, fmt::format("it is not valid JSON in UTF-8: {}",
                                    quote(message.substr(message.find("] ") + 2))));
  }
}

std::vector<std::string> names_in(const std::string& folder, const char* pattern) {
  std::error_code error;
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && matches(pattern, name)) names.push_back(name);
  }
  if (error) throw Error::from_errno(error.value(), folder + ": cannot list it");
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace

WeightMap parse_index(std::string_view json, std::string_view source) {
  const Json index = parse_json(json, source);
  const auto listed = index.find("weight_map");
  if (listed == index.end() || !listed->is_object()) {
    refuse_load(source, "it is not the index of a checkpoint: it has no weight_map object");
  }
  WeightMap shards;
  for (const auto& [name, value] : listed->items()) {
    const auto* shard = value.get_ptr<const std::string*>();
    if (shard == nullptr) {
      refuse_load(source, fmt::format("the shard of tensor {} is not a string", quote(name)));
    }
    if (!stays_in_folder(*shard)) {
      refuse_load(source, fmt::format("the shard of tensor {}, {}, is not a file in its folder",
                                      quote(name), quote(*shard)));
    }
    shards.emplace_hint(shards.end(), name, *shard);
  }
  return shards;
}

bool is_index(std::string_view path) { return matches("*.json", std::string(path)); }

std::string find_checkpoint(const std::string& folder) {
  // The first two are what Transformers looks for, in its order.
  for (const char* pattern : {"model.safetensors", "model.safetensors.index.json",
                              "*.safetensors.index.json", "*.safetensors"}) {
    const std::vector<std::string> names = names_in(folder, pattern);
    if (names.empty()) continue;
    if (matches("*[0-9]-of-[0-9]*.safetensors", names[0])) {
      refuse_load(
          folder,
          fmt::format("it has shards, such as {}, but no index file for them", quote(names[0])),
          Code::not_found);
    }
    if (names.size() == 1) return fs::path(folder) / names[0];
    refuse_load(folder,
                fmt::format("it has {} checkpoints, such as {} and {}; name one of them",
                            names.size(), quote(names[0]), quote(names[1])),
                Code::invalid_argument);
  }
  refuse_load(folder, "it is a folder with no *.safetensors or *.safetensors.index.json file",
              Code::not_found);
}

}  // namespace headrace::detail::tensors
