#pragma once

// The commands and their settings. docs/cli.md says what each setting means.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/report.hpp"
#include "headrace/engine.hpp"
#include "headrace/volume.hpp"

namespace headrace::cli {

struct InfoSettings {
  EngineOptions engine;
  std::string segment;
};

struct CopySettings {
  EngineOptions engine;
  std::string from;
  std::string to;
  std::string memory = "host";
  bool verify = false;
  bool overwrite = false;
};

struct BenchSettings {
  EngineOptions engine;
  /// Empty for a temporary file.
  std::string segment;
  std::string op = "read";
  std::uint64_t size = 4 * kKiB;
  unsigned depth = 64;
  /// Zero for a quarter of the depth.
  unsigned batch = 0;
  unsigned threads = 1;
  double seconds = 2;
  std::string memory = "host";
  std::string cache = "bypass";
  std::optional<std::uint64_t> file_size;
  /// Empty to choose one.
  std::string dir;
  bool no_register = false;
  bool verify = false;
  bool overwrite = false;
};

struct VolumeSettings {
  std::string file;
  std::vector<std::string> members;
  VolumeOptions options;
};

Report info(const InfoSettings& settings);
Report copy(const CopySettings& settings);
Report bench(const BenchSettings& settings);
Report volume_create(const VolumeSettings& settings);
Report doctor();

}  // namespace headrace::cli
