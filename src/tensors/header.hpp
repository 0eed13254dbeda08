#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "tensors/header_json.hpp"

namespace headrace::detail::tensors {

/// What holds a checkpoint.
struct Container {
  std::string_view name;
  std::uint64_t size = 0;
  /// A file ends with its last tensor, where a device has room to spare.
  bool is_file = true;
  std::function<void(std::span<char> into, std::uint64_t offset)> read;
};

/// Reads the header and checks it against the container. The tensors are in the order of their
/// offsets, which count from the start of the container. Throws `corrupt`.
Header read_header(const Container& container);

}  // namespace headrace::detail::tensors
