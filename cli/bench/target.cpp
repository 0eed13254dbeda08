#include "cli/bench/target.hpp"

#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/bench/random.hpp"

namespace headrace::cli {
namespace {

constexpr std::uint64_t kDefaultFileBytes = 256 * kMiB;
constexpr std::uint64_t kFillBytes = 4 * kMiB;

bool is_writable(const char* folder) { return ::access(folder, R_OK | W_OK | X_OK) == 0; }

bool is_writable_disk(const char* folder) {
  struct statfs facts {};
  // File systems such as proc and ramfs have no blocks.
  return is_writable(folder) && ::statfs(folder, &facts) == 0 && facts.f_type != TMPFS_MAGIC &&
         facts.f_blocks > 0;
}

/// Holes and unwritten extents are read without touching the disk, and are slower to write.
void fill(const Segment& segment) {
  const Buffer buffer(2 * kFillBytes);
  std::array<Batch, 2> writes;
  for (std::uint64_t offset = 0; offset < segment.size(); offset += kFillBytes) {
    const std::uint64_t half = offset / kFillBytes % 2;
    const std::uint64_t length = std::min(kFillBytes, segment.size() - offset);
    writes[half].wait();
    fill_random(buffer, half * kFillBytes, length);
    writes[half] = segment.write(buffer.data() + half * kFillBytes, length, offset);
  }
  for (const Batch& write : writes) write.wait();
  segment.flush();
}

}  // namespace

std::filesystem::path default_folder() {
  for (const auto suits : {is_writable_disk, is_writable}) {
    for (const char* folder : {".", "/var/tmp", "/tmp"}) {
      if (suits(folder)) return std::filesystem::canonical(folder);
    }
  }
  throw Error(
      Code::permission_denied,
      "cannot write a temporary file here, in /var/tmp or in /tmp; name a folder with --dir");
}

Segment open_filled(const Engine& engine, const TempFile& file, const BenchSettings& settings) {
  Segment segment =
      engine.open(file.path(), Mode::read_write, {.cache = parse_cache(settings.cache)});
  segment.resize(
      settings.file_size.value_or(std::max(kDefaultFileBytes, settings.size * settings.depth)));
  fill(segment);
  return segment;
}

Segment open_existing(const Engine& engine, const BenchSettings& settings) {
  const Cache cache = parse_cache(settings.cache);
  Segment segment = engine.open(settings.segment, Mode::read, {.cache = cache});
  if (segment.size() < settings.size) {
    throw Error(Code::out_of_range,
                fmt::format("{}: cannot measure requests of {} bytes: it has only {}; lower --size",
                            segment.name(), settings.size, segment.size()));
  }
  if (settings.op == "read") return segment;
  if (!settings.overwrite) {
    throw Error(Code::has_data,
                fmt::format("{}: --op write would destroy what is on it; add "
                            "--overwrite, or name no segment to use a temporary file",
                            segment.name()));
  }
  segment.close();
  return engine.open(settings.segment, Mode::read_write, {.overwrite = true, .cache = cache});
}

}  // namespace headrace::cli
