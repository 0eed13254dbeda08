#include "cli/copy/pipeline.hpp"

#include <algorithm>
#include <array>

#include "cli/copy/progress.hpp"
#include "headrace/buffer.hpp"
#include "headrace/crc32c.hpp"
#include "headrace/size.hpp"

namespace headrace::cli {
namespace {

constexpr std::uint64_t kChunkBytes = 8 * kMiB;
constexpr std::uint64_t kRingChunks = 8;
/// Half of the ring is being read while the other half is being written.
constexpr std::uint64_t kReadAheadChunks = kRingChunks / 2;

}  // namespace

std::uint32_t run_pass(const Pass& pass) {
  // Never empty, so that memory that does not exist is reported even for an empty source.
  const Buffer buffer(std::clamp<std::uint64_t>(pass.length, 1, kRingChunks * kChunkBytes),
                      pass.memory);
  std::array<Batch, kRingChunks> ring;
  const auto memory_of = [&](std::uint64_t chunk) {
    return buffer.data() + chunk % kRingChunks * kChunkBytes;
  };
  const auto length_of = [&](std::uint64_t chunk) {
    return std::min(kChunkBytes, pass.length - chunk * kChunkBytes);
  };

  Progress progress(pass.to != nullptr ? "Copying" : "Verifying", pass.length);
  const std::uint64_t chunks = (pass.length + kChunkBytes - 1) / kChunkBytes;
  std::uint32_t crc = 0;
  for (std::uint64_t chunk = 0, ahead = 0; chunk < chunks; ++chunk) {
    for (; ahead < std::min(chunk + kReadAheadChunks, chunks); ++ahead) {
      Batch& slot = ring[ahead % kRingChunks];
      slot.wait();
      slot = pass.from->read(memory_of(ahead), length_of(ahead), ahead * kChunkBytes,
                             {.checksum = pass.checksum});
    }
    Batch& slot = ring[chunk % kRingChunks];
    const std::uint64_t offset = chunk * kChunkBytes;
    const std::uint64_t length = length_of(chunk);
    slot.wait();
    if (pass.checksum) crc = crc32c_combine(crc, slot.result(0).crc32c.value(), length);
    if (pass.to != nullptr) slot = pass.to->write(memory_of(chunk), length, offset);
    progress.show(offset + length);
  }
  for (const Batch& slot : ring) slot.wait();
  return crc;
}

}  // namespace headrace::cli
