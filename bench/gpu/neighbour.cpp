#include <cublas_v2.h>
#include <fmt/core.h>

#include <atomic>
#include <future>
#include <random>

#include "gpu/rivals.hpp"

namespace headrace::bench {
namespace {

constexpr double kOperationsPerSample = 3e14;

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

class Product {
 public:
  explicit Product(int side) : side_(side), matrices_(3 * matrix_bytes(), "cuda") {
    // Zeros would draw less power, and run at a higher clock than a model does.
    std::vector<std::uint16_t> values(matrix_bytes());
    std::minstd_rand random(1);
    for (std::uint16_t& value : values) value = 0x3f00 | (random() & 0x80ff);
    matrices_.store(0, std::as_bytes(std::span(values)));
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    check_blas(cublasCreate(&blas_));
    check_blas(cublasSetStream(blas_, stream_));
  }
  Product(const Product&) = delete;
  Product& operator=(const Product&) = delete;
  ~Product() {
    cublasDestroy(blas_);
    cudaStreamDestroy(stream_);
  }

  /// Floating-point operations a second, over a run of products.
  double rate() const {
    const double each = 2.0 * side_ * side_ * side_;
    const auto count = static_cast<std::uint64_t>(kOperationsPerSample / each);
    const float one = 1;
    const float zero = 0;
    const auto matrix = [&](int index) { return matrices_.data() + index * matrix_bytes(); };
    return each * rate_of(count, [&] {
             for (std::uint64_t i = 0; i < count; ++i) {
               check_blas(cublasGemmEx(blas_, CUBLAS_OP_T, CUBLAS_OP_N, side_, side_, side_, &one,
                                       matrix(0), CUDA_R_16BF, side_, matrix(1), CUDA_R_16BF, side_,
                                       &zero, matrix(2), CUDA_R_16BF, side_, CUBLAS_COMPUTE_32F,
                                       CUBLAS_GEMM_DEFAULT));
             }
             check(cudaStreamSynchronize(stream_));
           });
  }

 private:
  std::uint64_t matrix_bytes() const { return std::uint64_t{2} * side_ * side_; }

  int side_;
  Buffer matrices_;
  cudaStream_t stream_ = nullptr;
  cublasHandle_t blas_ = nullptr;
};

}  // namespace

void race_beside_product(const Runner& load, int side) {
  const Product product(side);
  product.rate();
  std::vector<double> load_rates;
  const auto beside = [&] {
    std::atomic<bool> stop = false;
    auto loading = std::async(std::launch::async, [&] {
      // A run that ends after the products has had the GPU to itself for a while.
      for (double rate = load.run(); !stop; rate = load.run()) load_rates.push_back(rate);
    });
    const std::shared_ptr<void> stopper(nullptr, [&](void*) { stop = true; });
    return product.rate();
  };
  race(fmt::format("A bf16 product of side {} beside {}", side, load.name), {"", beside},
       {{{"the product alone", [&] { return product.rate(); }}, 0.95}}, "GFLOP/s");
  if (load_rates.empty()) throw std::runtime_error("no load ended while the products ran");
  fmt::print("  The load meanwhile: {:.2f} GB/s; alone: {:.2f} GB/s\n", median(load_rates) / 1e9,
             load.run() / 1e9);
}

}  // namespace headrace::bench
