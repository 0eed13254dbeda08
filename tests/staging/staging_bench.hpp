#pragma once

#include <cstring>

#include "support/fake_accelerator.hpp"
#include "support/workbench.hpp"

namespace headrace::test {

/// A workbench whose engine knows a fake accelerator.
struct StagingBench : Workbench {
  explicit StagingBench(std::uint64_t size = kMiB, std::uint64_t staging_bytes = 256 * kMiB,
                        std::shared_ptr<FakeAccelerator> fake = std::make_shared<FakeAccelerator>())
      : Workbench(size, {.staging_bytes = staging_bytes, .extra_platforms = {fake}}),
        gpu(std::move(fake)) {}

  FakeMemory random_memory(std::size_t size, std::uint64_t seed, int device = 0) const {
    const FakeMemory memory = gpu->allocate(size, device);
    std::memcpy(memory.shadow.data(), random_bytes(size, seed).data(), size);
    return memory;
  }

  /// Whether the start of the segment can be read to the accelerator.
  ::testing::AssertionResult works() const {
    const FakeMemory memory = gpu->allocate(kMiB);
    const Result result = segment.read(memory.data, kMiB, 0).result(0);
    if (!result.ok()) return ::testing::AssertionFailure() << result.error->what();
    const Bytes stored = read_file(file.path);
    return same_bytes(memory.shadow, std::span(stored).first(kMiB));
  }

  std::shared_ptr<FakeAccelerator> gpu;
};

}  // namespace headrace::test
