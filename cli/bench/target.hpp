#pragma once

// The segment that a benchmark runs on.

#include <filesystem>

#include "cli/commands.hpp"
#include "headrace/temp_file.hpp"

namespace headrace::cli {

/// The first of the current folder, /var/tmp and /tmp that can be written, preferring one that is
/// not in memory.
std::filesystem::path default_folder();

/// Opens the temporary file, and fills it with random bytes.
Segment open_filled(const Engine& engine, const TempFile& file, const BenchSettings& settings);

/// Opens the user's segment, or refuses if it is too small or would be written without consent.
Segment open_existing(const Engine& engine, const BenchSettings& settings);

}  // namespace headrace::cli
