#include <atomic>
#include <thread>

#include "cuda/gpu_test.hpp"
#include "support/errors.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

class GpuOrdering : public GpuTest {};
INSTANTIATE_TEST_SUITE_P(, GpuOrdering, both_paths(), path_name);

TEST_P(GpuOrdering, WithNoStreamNamedWorkOnTheDefaultStreamIsSeen) {
  const Engine engine;
  const Segment file = open(engine);
  int total = 0;
  for (cudaStream_t stream : {cudaStreamLegacy, cudaStreamPerThread}) {
    launch_slow_add(gpu_.data(), kSize, 3, 100ms, stream);
    file.write(gpu_.data(), kSize, 0).wait();
    EXPECT_TRUE(read_file(path_) == plus(Bytes(kSize), total += 3)) << stream;
  }
}

TEST_P(GpuOrdering, AKernelAWriteAReadAndAKernelOnOneStreamKeepTheirOrder) {
  const Engine engine;
  const Segment file = open(engine);
  const BatchOptions on_stream{.stream = Stream{stream_}};
  gpu_.store(0, stored_);

  launch_slow_add(gpu_.data(), kSize, 1, 100ms, stream_);
  file.write(gpu_.data(), kSize, 0, on_stream).wait(Stream{stream_});
  launch_slow_add(gpu_.data(), kSize, 50, 100ms, stream_);
  const Batch read = file.read(gpu_.data(), kSize, 0, on_stream);
  read.wait(Stream{stream_});
  launch_slow_add(gpu_.data(), kSize, 2, 0ms, stream_);

  ASSERT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  EXPECT_TRUE(read_file(path_) == plus(stored_, 1));
  EXPECT_TRUE(on_gpu() == plus(stored_, 3));
}

TEST_P(GpuOrdering, HostMemoryFollowsAStreamToo) {
  const Engine engine;
  const Segment file = open(engine);
  void* pinned = nullptr;
  ASSERT_EQ(cudaMallocHost(&pinned, kSize), cudaSuccess);
  launch_slow_add(gpu_.data(), kSize, 9, 100ms, stream_);
  ASSERT_EQ(cudaMemcpyAsync(pinned, gpu_.data(), kSize, cudaMemcpyDefault, stream_), cudaSuccess);
  file.write(pinned, kSize, 0, {.stream = Stream{stream_}}).wait();
  EXPECT_TRUE(read_file(path_) == plus(Bytes(kSize), 9));
  cudaFreeHost(pinned);
}

TEST_P(GpuOrdering, ABatchBehindASlowKernelCanBeCanceled) {
  const Engine engine;
  const Segment file = open(engine);
  launch_slow_add(gpu_.data(), kSize, 1, 1000ms, stream_);
  const Batch batch = file.write(gpu_.data(), kSize, 0, {.stream = Stream{stream_}});
  batch.cancel();
  EXPECT_THAT([&] { batch.wait(); }, Fails(Code::canceled));
  EXPECT_TRUE(read_file(path_) == stored_);
}

TEST_P(GpuOrdering, AStreamUnderCaptureIsRefused) {
  const Engine engine;
  const Segment file = open(engine);
  ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_THAT([&] { file.read(gpu_.data(), kSize, 0, {.stream = Stream{stream_}}).wait(); },
              Fails(Code::invalid_argument, "captured"));
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
}

TEST_P(GpuOrdering, ATransferInFlightDoesNotSpoilTheCaptureOfAnotherStream) {
  const Engine engine;
  const Segment file = open(engine);
  const Buffer other(kKiB, "cuda");
  launch_slow_add(gpu_.data(), kSize, 1, 100ms, nullptr);
  const Batch batch = file.read(gpu_.data(), kSize, 0);
  ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
  launch_slow_add(other.data(), other.size(), 1, 0ms, stream_);
  EXPECT_NO_THROW(batch.wait());
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  EXPECT_TRUE(on_gpu() == stored_);
}

TEST_P(GpuOrdering, TransfersBehindKernelsFinishWhileAnotherThreadCallsCudaFree) {
  std::atomic<bool> done = false;
  std::thread freeing([&] {
    while (!done) {
      void* memory = nullptr;
      EXPECT_EQ(cudaMalloc(&memory, 8 * kMiB), cudaSuccess);
      EXPECT_EQ(cudaFree(memory), cudaSuccess);
      std::this_thread::sleep_for(1ms);
    }
  });
  // Swapping the halves takes the copy kernel. Each new engine grows its pool under the kernels.
  const std::vector<std::uint64_t> offsets = {0, kSize / 2 - 5};
  const std::vector<std::uint64_t> lengths = {kSize / 2 - 5, kSize / 2 + 5};
  const std::vector<std::uint64_t> places = {kSize / 2 + 5, 0};
  const BatchOptions on_stream{.stream = Stream{stream_}};
  gpu_.store(0, stored_);
  for (int round = 0; round < 5; ++round) {
    const Engine engine;
    const Segment file = open(engine);
    launch_slow_add(gpu_.data(), kSize, 1, 20ms, stream_);
    file.writev(gpu_.data(), kSize, {offsets, lengths, places}, on_stream).wait();
    launch_slow_add(gpu_.data(), kSize, 77, 20ms, stream_);
    file.readv(gpu_.data(), kSize, {offsets, lengths, places}, on_stream).wait(Stream{stream_});
  }
  done = true;
  freeing.join();
  EXPECT_TRUE(on_gpu() == plus(stored_, 5));
}

}  // namespace
}  // namespace headrace::test
