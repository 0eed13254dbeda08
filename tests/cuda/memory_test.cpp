#include <algorithm>
#include <cstring>

#include "cuda/gpu_test.hpp"
#include "support/errors.hpp"

namespace headrace::test {
namespace {

class GpuMemory : public GpuTest {};
INSTANTIATE_TEST_SUITE_P(, GpuMemory, both_paths(), path_name);

/// Pieces that follow each other in the file, and lie apart in memory at every alignment.
struct Scattered {
  Scattered(const std::vector<std::uint64_t>& sizes, std::uint64_t first_offset) {
    std::uint64_t offset = first_offset;
    std::uint64_t place = 0;
    for (const std::uint64_t size : sizes) {
      for (std::uint64_t misalignment = 0; misalignment < 16; ++misalignment) {
        place = (place / 16 + 2) * 16 + misalignment;
        offsets.push_back(std::exchange(offset, offset + size));
        places.push_back(std::exchange(place, place + size));
        lengths.push_back(size);
      }
    }
  }

  std::vector<std::uint64_t> offsets, lengths, places;
};

TEST_P(GpuMemory, ScatteredPiecesOfAnyAlignmentArriveAndTouchNothingElse) {
  const Engine engine;
  const Segment file = open(engine);
  // Few bytes are moved by the kernel alone, and many through a landing buffer.
  const std::vector<std::uint64_t> small = {1, 2, 15, 16, 17, 30, 31, 32, 33, 47, 48, 49, 511};
  const std::vector<std::uint64_t> large = {4095, 4096, 4097, 18 * kKiB, 70'001};
  for (std::uint64_t first = 0; first < 32; ++first) {
    const Scattered list(first < 16 ? small : large, first % 16);
    const Pieces pieces{list.offsets, list.lengths, list.places};
    Bytes expected = random_bytes(kSize, first + 2);
    gpu_.store(0, expected);
    for (std::size_t i = 0; i < list.offsets.size(); ++i) {
      std::memcpy(&expected[list.places[i]], &stored_[list.offsets[i]], list.lengths[i]);
    }
    file.readv(gpu_.data(), kSize, pieces).wait();
    ASSERT_TRUE(on_gpu() == expected) << "read " << first;

    const Bytes fresh = random_bytes(kSize, first + 100);
    gpu_.store(0, fresh);
    for (std::size_t i = 0; i < list.offsets.size(); ++i) {
      std::memcpy(&stored_[list.offsets[i]], &fresh[list.places[i]], list.lengths[i]);
    }
    file.writev(gpu_.data(), kSize, pieces).wait();
    ASSERT_TRUE(read_file(path_) == stored_) << "write " << first;
  }
}

TEST_P(GpuMemory, EvenlySpacedPiecesArriveAndTouchNothingElse) {
  const Engine engine;
  const Segment file = open(engine);
  for (const std::uint64_t length : {4 * kKiB, 18 * kKiB, 32 * kKiB + 1}) {
    constexpr std::uint64_t kLayers = 61;
    std::vector<std::uint64_t> offsets;
    std::vector<std::uint64_t> places;
    for (const std::uint64_t slot : {5, 0, 3, 6, 1}) {
      for (std::uint64_t layer = 0; layer < kLayers; ++layer) {
        offsets.push_back(offsets.size() * length);
        places.push_back((layer * 8 + slot) * length + length % 2);
      }
    }
    const Pieces pieces{offsets, {&length, 1}, places};
    Bytes expected = random_bytes(kSize, length);
    gpu_.store(0, expected);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      std::memcpy(&stored_[offsets[i]], &expected[places[i]], length);
    }
    file.writev(gpu_.data(), kSize, pieces).wait();
    ASSERT_TRUE(read_file(path_) == stored_) << length;

    expected = random_bytes(kSize, length + 1);
    gpu_.store(0, expected);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      std::memcpy(&expected[places[i]], &stored_[offsets[i]], length);
    }
    file.readv(gpu_.data(), kSize, pieces).wait();
    ASSERT_TRUE(on_gpu() == expected) << length;
  }
}

TEST_P(GpuMemory, AllocationsThatAreNeighboursWorkInOneBatch) {
  const Engine engine;
  const Segment file = open(engine);
  std::vector<Buffer> buffers(8);
  for (Buffer& buffer : buffers) buffer = Buffer(2 * kMiB, "cuda");
  std::ranges::sort(buffers, {}, &Buffer::data);
  // All of each makes one run across two of them, and a part of each makes even rows.
  for (const std::uint64_t length : {2 * kMiB, 64 * kKiB}) {
    std::vector<Request> requests;
    std::uint64_t offset = 0;
    for (const Buffer& buffer : buffers) {
      const std::uint64_t skip = offset == 0 ? length / 2 : 0;
      requests.push_back(Read(file, buffer.data() + skip, length - skip, offset));
      offset += length - skip;
    }
    engine.submit(requests).wait();
    for (const Request& request : requests) {
      Bytes got(request.length);
      ASSERT_EQ(cudaMemcpy(got.data(), request.memory, got.size(), cudaMemcpyDefault), cudaSuccess);
      EXPECT_TRUE(std::equal(got.begin(), got.end(), &stored_[request.offset])) << length;
    }
  }
}

TEST_P(GpuMemory, ManagedPinnedAndPooledMemoryWorkInOneBatch) {
  const Engine engine;
  const Segment file = open(engine);
  std::array<void*, 3> buffers{};
  ASSERT_EQ(cudaMallocManaged(&buffers[0], kMiB), cudaSuccess);
  ASSERT_EQ(cudaMallocHost(&buffers[1], kMiB), cudaSuccess);
  ASSERT_EQ(cudaMallocAsync(&buffers[2], kMiB, nullptr), cudaSuccess);
  std::vector<Request> requests;
  requests.reserve(buffers.size());
  for (void* buffer : buffers) requests.push_back(Read(file, buffer, kMiB, requests.size() * kMiB));
  engine.submit(requests).wait();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    Bytes got(kMiB);
    ASSERT_EQ(cudaMemcpy(got.data(), buffers.at(i), kMiB, cudaMemcpyDefault), cudaSuccess);
    EXPECT_TRUE(std::equal(got.begin(), got.end(), &stored_[i * kMiB])) << i;
  }
  cudaFree(buffers[0]);
  cudaFreeHost(buffers[1]);
  cudaFree(buffers[2]);
}

TEST_P(GpuMemory, ARequestPastItsAllocationIsRefusedAndTheGpuStillWorks) {
  const Engine engine;
  const Segment file = open(engine);
  const Buffer small(1000, "cuda");
  EXPECT_THAT([&] { file.read(small.data(), 1001, 0).wait(); },
              Fails(Code::invalid_argument, "past the end of their cuda allocation"));
  file.read(gpu_.data(), kSize, 0).wait();
  EXPECT_TRUE(on_gpu() == stored_);
}

TEST_P(GpuMemory, FarMoreInFlightThanThePoolHoldsAllArrives) {
  const Engine engine({.staging_bytes = kMiB});
  const Segment file = open(engine);
  std::vector<Batch> batches;
  for (std::size_t at = 0; at < kSize; at += 32 * kKiB) {
    batches.push_back(file.read(gpu_.data() + at, 32 * kKiB, at));
  }
  for (const Batch& batch : batches) batch.wait();
  EXPECT_TRUE(on_gpu() == stored_);
}

TEST_P(GpuMemory, ExitWithABusyEngineIsClean) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_busy = [&] {
    static const Engine engine;
    static const Segment file = open(engine);
    std::filesystem::remove_all(folder_.path());
    for (int i = 0; i < 100; ++i) file.read(gpu_.data(), kSize, 0).detach();
    std::exit(7);  // NOLINT(concurrency-mt-unsafe): that is the test
  };
  EXPECT_EXIT(exit_while_busy(), ::testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace headrace::test
