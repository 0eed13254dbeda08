#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "gpu/rivals.hpp"

namespace headrace::bench {
namespace {

constexpr unsigned kMaxThreads = 16;
constexpr std::size_t kChunksEach = 3;

std::byte* pinned_memory() {
  static const Buffer memory = [] {
    Buffer made(kGiB);
    check(cudaHostRegister(made.data(), made.size(), cudaHostRegisterDefault));
    return made;
  }();
  return memory.data();
}

struct Line {
  Line() {
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (cudaEvent_t& event : events)
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  }

  cudaStream_t stream = nullptr;
  std::array<cudaEvent_t, kChunksEach> events{};
};

/// Reads the workload's bytes from `begin` to `end`, counted in the order of its pieces.
void read_span(int fd, const Workload& work, std::uint64_t begin, std::uint64_t end,
               std::byte* into) {
  for (std::uint64_t at = begin; at < end;) {
    std::size_t piece = at / work.length;
    const std::uint64_t offset = work.offsets[piece] + at % work.length;
    while ((piece + 1) * work.length < end &&
           work.offsets[piece + 1] == work.offsets[piece] + work.length) {
      ++piece;
    }
    const std::uint64_t length = std::min(end, (piece + 1) * work.length) - at;
    const ssize_t got = ::pread(fd, into + (at - begin), length, static_cast<off_t>(offset));
    if (got <= 0) throw std::runtime_error("pread failed");
    at += got;
  }
}

void pump(int fd, const Workload& work, std::byte* gpu, unsigned threads, std::uint64_t chunk) {
  static const std::array<Line, kMaxThreads> lines;
  std::atomic<std::uint64_t> next = 0;
  in_parallel(threads, [&](unsigned thread) {
    const Line& line = lines.at(thread);
    for (std::size_t turn = 0;; turn = (turn + 1) % kChunksEach) {
      const std::uint64_t begin = next.fetch_add(chunk);
      if (begin >= work.bytes()) break;
      const std::uint64_t end = std::min(begin + chunk, work.bytes());
      std::byte* staged = pinned_memory() + (thread * kChunksEach + turn) * chunk;
      check(cudaEventSynchronize(line.events.at(turn)));
      read_span(fd, work, begin, end, staged);
      check(cudaMemcpyAsync(gpu + begin, staged, end - begin, cudaMemcpyDefault, line.stream));
      check(cudaEventRecord(line.events.at(turn), line.stream));
    }
    check(cudaStreamSynchronize(line.stream));
  });
}

}  // namespace

Runner pinned_copy(const Buffer& gpu) {
  return {"a pinned copy", [to = gpu.data(), from = pinned_memory()] {
            return rate_of(kGiB, [&] { check(cudaMemcpy(to, from, kGiB, cudaMemcpyDefault)); });
          }};
}

Runner bare_pipeline(int fd, const Workload& work, const Buffer& gpu) {
  std::vector<Runner> settings;
  for (const unsigned threads : {8U, 12U, kMaxThreads}) {
    for (const std::uint64_t chunk : {512 * kKiB, kMiB, 2 * kMiB}) {
      settings.push_back(
          {fmt::format("a bare pread pipeline ({} threads, {})", threads, format_size(chunk)),
           [fd, &work, to = gpu.data(), threads, chunk] {
             return rate_of(work.bytes(), [&] { pump(fd, work, to, threads, chunk); });
           }});
    }
  }
  return fastest(settings);
}

}  // namespace headrace::bench
