#include "transport/cufile/path_probe.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <mutex>

#include "headrace/buffer.hpp"
#include "headrace/size.hpp"

namespace headrace::detail::cufile {
namespace {

namespace fs = std::filesystem;

/// Turns on the statistics for each GPU, and puts back what the application had.
class Counting {
 public:
  explicit Counting(const Library& library) : library_(library) {
    if (library.get_stats == nullptr || library.get_stats_level(&level_).code != 0) return;
    changed_ = level_ != kStatsForEachGpu && library.set_stats_level(kStatsForEachGpu).code == 0;
  }
  Counting(const Counting&) = delete;
  Counting& operator=(const Counting&) = delete;
  ~Counting() {
    if (changed_) library_.set_stats_level(level_);
  }

  ReadCounts now() const {
    const auto statistics = std::make_unique<Statistics>();
    if (library_.get_stats == nullptr || library_.get_stats(statistics.get()).code != 0) return {};
    return count_reads(*statistics, library_.version);
  }

 private:
  const Library& library_;
  int level_ = 0;
  bool changed_ = false;
};

}  // namespace

bool kernel_has_direct_path() {
  std::error_code ignored;
  if (fs::exists("/proc/driver/nvidia-fs/version", ignored)) return true;
  for (fs::directory_iterator gpu("/sys/bus/pci/drivers/nvidia", ignored);
       gpu != fs::directory_iterator(); gpu.increment(ignored)) {
    if (fs::exists(gpu->path() / "p2pmem", ignored)) return true;
  }
  return false;
}

bool library_has_direct_path(const Library& library) {
  Properties properties{};
  return library.get_properties(&properties).code == 0 &&
         (properties.nvidia_fs_major != 0 ||
          (properties.support_flags & Properties::kPeerToPeer) != 0);
}

ReadCounts count_reads(const Statistics& statistics, int version) {
  // In words. The part before the GPUs grew in 1.19.
  const std::size_t first_gpu = version >= 1190 ? 143 : 129;
  constexpr std::size_t kGpus = 16;
  constexpr std::size_t kWordsEach = 31;
  constexpr std::size_t kTotalAt = 6;
  ReadCounts counts;
  for (std::size_t gpu = 0; gpu < kGpus; ++gpu) {
    const std::uint64_t* words = &statistics.at(first_gpu + gpu * kWordsEach + kTotalAt);
    counts.total += words[0];
    counts.peer_to_peer += words[1];
    counts.nvidia_fs += words[2];
    counts.posix += words[3];
  }
  return counts;
}

std::optional<DirectPath> path_between(const ReadCounts& before, const ReadCounts& after) {
  const std::uint64_t peer_to_peer = after.peer_to_peer - before.peer_to_peer;
  const std::uint64_t nvidia_fs = after.nvidia_fs - before.nvidia_fs;
  const std::uint64_t posix = after.posix - before.posix;
  const std::uint64_t total = after.total - before.total;
  if (total == 0 || total != peer_to_peer + nvidia_fs + posix) return std::nullopt;
  if (posix != 0)
    return DirectPath{DirectMode::compatibility,
                      "it is in compatibility mode: a read went through host memory"};
  return DirectPath{DirectMode::direct,
                    nvidia_fs != 0 ? "direct, through nvidia-fs" : "direct, through PCI P2PDMA"};
}

DirectPath trace_read(const Library& library, void* file, int device) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  try {
    const Buffer memory(64 * kKiB, fmt::format("cuda:{}", device));
    const Counting counting(library);
    const ReadCounts before = counting.now();
    const ssize_t got = library.read(file, memory.data(), memory.size(), 0, 0);
    if (got < 0) {
      return {
          DirectMode::refused,
          fmt::format(
              "a trial read failed{}",
              got == -1 ? "" : fmt::format(" with {}", describe_error(static_cast<int>(-got))))};
    }
    if (const auto path = path_between(before, counting.now())) return *path;
  } catch (const Error& error) {
    return {DirectMode::unprobed, error.what()};
  }
  return {
      DirectMode::compatibility,
      library_has_direct_path(library)
          ? "it counts as in compatibility mode, because its statistics do not show a direct read"
          : "it is in compatibility mode: it has found neither nvidia-fs nor PCI P2PDMA"};
}

}  // namespace headrace::detail::cufile
