#pragma once

#include <map>
#include <string>
#include <string_view>

namespace headrace::detail::tensors {

/// From each tensor's name to the path of its shard, which is relative to the index's folder and
/// has no `..`.
using WeightMap = std::map<std::string, std::string>;

/// Throws `corrupt`, naming `source`.
WeightMap parse_index(std::string_view json, std::string_view source);

/// Whether the path is that of an index file.
bool is_index(std::string_view path);

/// The path of the one index or file that a folder stands for. Throws if there is none, or several.
std::string find_checkpoint(const std::string& folder);

}  // namespace headrace::detail::tensors
