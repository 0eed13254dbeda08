// Races Headrace, at its default settings, against the link, a bare pipeline and cuFile.

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <filesystem>
#include <thread>

#include "base/unique_fd.hpp"
#include "gpu/rivals.hpp"
#include "process.hpp"

namespace headrace::bench {
namespace {

constexpr std::uint64_t kFileBytes = 4 * kGiB;
constexpr std::uint64_t kDeviceBytes = kGiB;

Runner ours(const char* name, Op op, const Segment& segment, const Workload& work,
            const Buffer& memory) {
  return {name, [op, &segment, &work, &memory] {
            return rate_of(work.bytes(), [&] {
              (op == Op::read ? segment.readv(memory.data(), memory.size(), work.pieces())
                              : segment.writev(memory.data(), memory.size(), work.pieces()))
                  .wait();
            });
          }};
}

void read_and_verify(const Segment& segment, const Workload& work, const Buffer& gpu) {
  check(cudaMemset(gpu.data(), 0, gpu.size()));
  segment.readv(gpu.data(), gpu.size(), work.pieces()).wait();
  verify(work, gpu);
}

void race_page_cache(const Engine& engine, const std::string& path, const Buffer& gpu) {
  const Segment file = engine.open(path);
  const detail::UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const auto run = [&](const Workload& work, std::vector<Rival> rivals) {
    read_and_verify(file, work, gpu);
    rivals.push_back({bare_pipeline(fd.get(), work, gpu), 0.95, true});
    race("Page cache to GPU, " + work.name, ours("", Op::read, file, work, gpu), rivals);
  };

  run(in_sequence(kFileBytes), {{pinned_copy(gpu), 0.8}});
  run(kv_pages("Llama-3-8B pages", 64, 32 * kKiB, kFileBytes), {{pinned_copy(gpu), 0.7}});
  run(kv_pages("Llama-3-70B pages", 160, 4 * kKiB, kFileBytes), {{pinned_copy(gpu), 0.7}});
  run(kv_pages("DeepSeek MLA pages", 61, 18 * kKiB, kFileBytes), {{pinned_copy(gpu), 0.7}});
  run(without_pattern(kv_pages("Llama-3-70B pages", 160, 4 * kKiB, kFileBytes)),
      {{pinned_copy(gpu), 0.7}});
  for (const auto& [length, target] : {std::pair{4 * kKiB, 10.0}, {64 * kKiB, 3.0}, {kMiB, 1.2}}) {
    const Workload work = at_random(length, kGiB, kFileBytes);
    const std::optional<Runner> peer = cufile_read(fd.get(), work, gpu);
    run(work, peer ? std::vector<Rival>{{*peer, target}} : std::vector<Rival>{});
  }
}

void race_neighbours(const Engine& engine, const std::string& path, const Buffer& gpu) {
  const Segment file = engine.open(path);
  const Workload pages = kv_pages("Llama-3-70B pages", 160, 4 * kKiB, kGiB);
  for (const Workload& work : {pages, without_pattern(pages)}) {
    for (const int side : {4096, 8192}) {
      race_beside_product(ours(work.name.c_str(), Op::read, file, work, gpu), side);
    }
  }
}

void race_device(const Engine& engine, const std::string& name, const Buffer& gpu) {
  const Segment disk = engine.open(name, Mode::read_write);
  write_pattern(disk);
  const Buffer host(kDeviceBytes);
  for (const Workload& work :
       {in_sequence(kDeviceBytes), kv_pages("Llama-3-70B pages", 160, 4 * kKiB, kDeviceBytes),
        at_random(64 * kKiB, kDeviceBytes / 4, kDeviceBytes),
        at_random(4 * kKiB, kDeviceBytes / 16, kDeviceBytes)}) {
    read_and_verify(disk, work, gpu);
    for (const Op op : {Op::read, Op::write}) {
      race((op == Op::read ? "Block device to GPU, " : "GPU to block device, ") + work.name,
           ours("", op, disk, work, gpu), {{ours("host memory", op, disk, work, host), 0.95}});
    }
    read_and_verify(disk, work, gpu);  // The writes put back what was read.
  }
}

void race_routes(const Engine& engine, const std::string& name, const Buffer& gpu) {
  write_pattern(engine.open(name, Mode::read_write));
  const Segment by_default = engine.open(name);
  const detail::UniqueFd fd(
      ::open(SegmentName::parse(name).path.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC));
  constexpr std::array kNames{"uring", "aio", "posix", "cufile"};
  std::vector<Engine> engines;
  std::vector<Segment> forced;
  forced.reserve(kNames.size());
  for (const char* transport : kNames) {
    forced.push_back(engines.emplace_back(EngineOptions{.transports = {transport}}).open(name));
  }
  const Registration registration = engines.back().register_memory(gpu.data(), gpu.size());
  for (const std::uint64_t length : {4 * kKiB, 64 * kKiB, kMiB, 8 * kMiB, 64 * kMiB}) {
    const Workload work =
        at_random(length, kDeviceBytes / (length == 4 * kKiB ? 16 : 2), kDeviceBytes);
    read_and_verify(forced.back(), work, gpu);
    std::vector<Rival> rivals;
    rivals.reserve(forced.size());
    for (const Segment& segment : forced) {
      rivals.push_back({ours(kNames.at(rivals.size()), Op::read, segment, work, gpu), 0.9});
    }
    race("The default route, " + work.name, ours("", Op::read, by_default, work, gpu), rivals);
    if (const std::optional<Runner> direct = cufile_read(fd.get(), work, gpu, true)) {
      race("Forced cuFile, " + work.name, rivals.back().runner, {{*direct, 0.95}});
    }
  }
}

void report_footprint(const std::string& path, const Buffer& gpu) {
  const auto gpu_free = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total));
    return free;
  };
  const auto resident = [] { return process_bytes("RssAnon:") + process_bytes("RssShmem:"); };
  const std::size_t gpu_before = gpu_free();
  const std::int64_t host_before = resident();
  const Engine engine;
  const Segment cached = engine.open(path);
  const Segment direct = engine.open(path, Mode::read, {.cache = Cache::bypass});
  const std::uint64_t half = kFileBytes / 2;
  engine.submit({Read(cached, gpu.data(), half, 0), Read(direct, gpu.data() + half, half, half)})
      .wait();
  fmt::print("After {}: {} more host memory (target 256 MiB), {} on the GPU (target 64 MiB)\n",
             format_size(kFileBytes), format_size(resident() - host_before),
             format_size(gpu_before - gpu_free()));
  const double cpu = process_cpu_seconds();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  fmt::print("Idle for 1 s: {:.0f} us of CPU, CUDA's own threads included\n",
             (process_cpu_seconds() - cpu) * 1e6);
}

void run(const std::filesystem::path& folder, const char* device, std::string_view only) {
  const Buffer gpu(kFileBytes, "cuda");
  const Engine engine;
  const std::string path = folder / "headrace-bench.bin";
  write_pattern(engine.open(path, Mode::create, {.size = kFileBytes, .cache = Cache::use}));
  const std::shared_ptr<void> remover(nullptr, [&](void*) { ::unlink(path.c_str()); });
  const auto wanted = [&](std::string_view part) {
    return only.empty() || only.find(part) != std::string_view::npos;
  };
  if (wanted("footprint")) report_footprint(path, gpu);
  if (wanted("cache")) race_page_cache(engine, path, gpu);
  if (wanted("neighbours")) race_neighbours(engine, path, gpu);
  if (device != nullptr && wanted("device")) race_device(engine, device, gpu);
  if (device != nullptr && wanted("routes")) race_routes(engine, device, gpu);
}

}  // namespace
}  // namespace headrace::bench

int main(int argc, char** argv) {
  if (argc < 2 || argc > 4) {
    std::fputs(
        "usage: bench_gpu FOLDER [block:///dev/SCRATCH "
        "[footprint,cache,neighbours,device,routes]]\n"
        "It makes a 4 GiB file in FOLDER, and overwrites all of the device, which needs 1 GiB.\n",
        stderr);
    return 2;
  }
  try {
    headrace::bench::run(argv[1], argv[2], argc == 4 ? argv[3] : "");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
