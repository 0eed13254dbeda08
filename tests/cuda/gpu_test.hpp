#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <chrono>

#include "headrace/headrace.hpp"
#include "support/files.hpp"

namespace headrace::test {

/// Test kernels. They are loaded by `load_kernels`, because a lazy load waits for running ones.
void load_kernels();

/// Idles for `delay`, and then adds `amount` to each byte.
void launch_slow_add(std::byte* memory, std::size_t size, int amount,
                     std::chrono::milliseconds delay, cudaStream_t stream);

/// Why the tests cannot run here, or null.
inline const char* no_gpu() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

/// A file of random bytes, which is read from the page cache or directly as the parameter says.
class GpuTest : public ::testing::TestWithParam<Cache> {
 protected:
  static constexpr std::size_t kSize = 16 * kMiB;

  void SetUp() override {
    if (const char* why = no_gpu()) GTEST_SKIP() << "no GPU: " << why;
    load_kernels();
    stored_ = random_bytes(kSize, 1);
    write_file(path_, stored_);
    gpu_ = Buffer(kSize, "cuda");
    gpu_.store(0, Bytes(kSize));
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
  }

  void TearDown() override {
    if (stream_ == nullptr) return;
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    cudaStreamDestroy(stream_);
  }

  Segment open(const Engine& engine) const {
    return engine.open(path_, Mode::read_write, {.cache = GetParam()});
  }

  Bytes on_gpu() const {
    Bytes bytes(kSize);
    gpu_.load(0, bytes);
    return bytes;
  }

  static Bytes plus(Bytes bytes, int amount) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(static_cast<int>(byte) + amount);
    return bytes;
  }

  TempDir folder_;
  std::string path_ = folder_ / "data";
  Bytes stored_;
  Buffer gpu_;
  cudaStream_t stream_ = nullptr;
};

inline auto both_paths() { return ::testing::Values(Cache::use, Cache::bypass); }

inline std::string path_name(const ::testing::TestParamInfo<Cache>& info) {
  return info.param == Cache::use ? "Cached" : "Direct";
}

}  // namespace headrace::test
