#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "headrace/testing/conformance.hpp"

namespace headrace::test {

using MediumFactory = std::function<headrace::testing::Medium(std::span<const std::byte>)>;

enum class FileState { cold, partly_cached, on_tmpfs };
enum class Part { whole, range, partition };

/// A file whose last page is not full.
MediumFactory file_medium(Cache cache, FileState state = FileState::cold);

/// A loop device. Each load also checks the bytes around a range or a partition.
MediumFactory device_medium(std::uint32_t sector_bytes, Part part);

}  // namespace headrace::test
