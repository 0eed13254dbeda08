#include <fmt/core.h>

#include <filesystem>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "tensors/header.hpp"
#include "tensors/index.hpp"

namespace headrace::safetensors {
namespace {

namespace fs = std::filesystem;
using namespace detail::tensors;

Error no_such_tensor(std::string_view source, std::string_view name) {
  return {Code::not_found, fmt::format("{}: it has no tensor named {}", source, quote(name))};
}

WeightMap read_index(const Engine& engine, const std::string& path) {
  const Segment file = engine.open(path);
  if (file.size() > kMaxHeaderBytes) refuse_load(path, "it is over an index's limit of 100 MB");
  std::string json(file.size(), '\0');
  file.read(json.data(), json.size(), 0).wait();
  return parse_index(json, path);
}

}  // namespace

/// Built by the first `at`, as a load of everything has no use for it.
struct Checkpoint::Lookup {
  std::once_flag built;
  std::unordered_map<std::string_view, const TensorInfo*> by_name;
};

Checkpoint::Checkpoint(const Engine& engine, std::string_view name,
                       const CheckpointOptions& options)
    : engine_(&engine), name_(name), lookup_(std::make_shared<Lookup>()) {
  if (const SegmentName parsed = SegmentName::parse(name); parsed.kind == SegmentKind::file) {
    std::error_code left_to_open;
    const bool is_folder = fs::is_directory(parsed.path, left_to_open);
    name_ = is_folder ? find_checkpoint(parsed.path) : parsed.path;
    if (is_index(name_)) {
      open_index(options);
      return;
    }
  }
  add_shard(name_, options.cache);
  if (!options.names) return;
  if (const auto* missing = keep_only(0, *options.names)) throw no_such_tensor(name_, *missing);
}

const TensorInfo& Checkpoint::at(std::string_view name) const {
  auto& by_name = lookup_->by_name;
  std::call_once(lookup_->built, [&] {
    by_name.reserve(tensors_.size());
    for (const TensorInfo& tensor : tensors_) by_name.emplace(tensor.name, &tensor);
  });
  const auto found = by_name.find(name);
  if (found == by_name.end()) throw no_such_tensor(name_, name);
  return *found->second;
}

void Checkpoint::add_shard(const std::string& name, Cache cache) {
  const Segment& segment = shards_.emplace_back(engine_->open(name, Mode::read, {.cache = cache}));
  Header header = read_header({.name = name,
                               .size = segment.size(),
                               .is_file = SegmentName::parse(name).kind == SegmentKind::file,
                               .read = [&](std::span<char> into, std::uint64_t offset) {
                                 segment.read(into.data(), into.size(), offset).wait();
                               }});
  metadata_.merge(header.metadata);
  if (shards_.size() == 1) {
    tensors_ = std::move(header.tensors);
    return;
  }
  for (TensorInfo& tensor : header.tensors) {
    tensor.shard = static_cast<std::uint32_t>(shards_.size() - 1);
    tensors_.push_back(std::move(tensor));
  }
}

void Checkpoint::open_index(const CheckpointOptions& options) {
  const WeightMap index = read_index(*engine_, name_);
  std::map<std::string, std::vector<std::string>> names_by_shard;
  if (options.names) {
    for (const std::string& name : *options.names) {
      const auto entry = index.find(name);
      if (entry == index.end()) throw no_such_tensor(name_, name);
      names_by_shard[entry->second].push_back(name);
    }
  } else {
    for (const auto& [name, shard] : index) names_by_shard[shard].push_back(name);
  }

  // An absolute path, so that no shard's name can pass for a scheme.
  const fs::path folder = fs::absolute(name_).parent_path();
  for (const auto& [shard, names] : names_by_shard) {
    const std::size_t first = tensors_.size();
    try {
      add_shard(folder / shard, options.cache);
    } catch (const Error& error) {
      if (error.code() != Code::not_found) throw;
      refuse_load(name_, fmt::format("its shard {} is missing", quote(shard)), Code::not_found);
    }
    if (const auto* missing = keep_only(first, names)) {
      refuse_load(name_, fmt::format("it lists tensor {} in shard {}, which does not have it",
                                     quote(*missing), quote(shard)));
    }
  }
}

const std::string* Checkpoint::keep_only(std::size_t first, std::span<const std::string> names) {
  std::unordered_set<std::string_view> unseen(names.begin(), names.end());
  const auto unwanted = [&](const TensorInfo& tensor) { return unseen.erase(tensor.name) == 0; };
  const auto begin = tensors_.begin() + static_cast<std::ptrdiff_t>(first);
  tensors_.erase(std::remove_if(begin, tensors_.end(), unwanted), tensors_.end());
  for (const std::string& name : names) {
    if (unseen.contains(name)) return &name;
  }
  return nullptr;
}

}  // namespace headrace::safetensors
