#include "platform/cuda/cuda_device.hpp"

#include <fmt/core.h>

#include <fstream>

#include "platform/cuda/copy_streams.hpp"

namespace headrace::detail {
namespace {

int find_numa_node(int number) {
  const auto attribute = [number](cudaDeviceAttr which) {
    int value = 0;
    check_cuda(cudaDeviceGetAttribute(&value, which, number), "ask for the GPU's PCI address");
    return value;
  };
  std::ifstream file(fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.0/numa_node",
                                 attribute(cudaDevAttrPciDomainId), attribute(cudaDevAttrPciBusId),
                                 attribute(cudaDevAttrPciDeviceId)));
  int node = -1;
  return file >> node ? node : -1;
}

/// Work on a stream under capture does not run now, so nothing can follow or precede it.
cudaStream_t usable(Stream stream) {
  auto* handle = static_cast<cudaStream_t>(stream.handle);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  const cudaError_t status = cudaStreamIsCapturing(handle, &capture);
  if (status == cudaErrorStreamCaptureImplicit || capture != cudaStreamCaptureStatusNone) {
    cudaGetLastError();
    throw Error(Code::invalid_argument,
                "cuda: the stream is being captured into a graph, and a transfer cannot be part of "
                "one; submit it outside the capture");
  }
  check_cuda(status, "use the stream");
  return handle;
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int number) : context_(number), numa_node_(find_numa_node(number)) {
    const CudaContext::Scope scope(context_);
    streams_.emplace(context_);
  }

  int numa_node() const override { return numa_node_; }

  std::shared_ptr<void> pin(std::span<std::byte> memory) override {
    const CudaContext::Scope scope(context_);
    check_cuda(cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterMapped),
               "pin staging memory");
    return own(context_, memory.data(), cudaHostUnregister);
  }

  std::unique_ptr<Copier> make_copier(std::span<std::byte> chunk) override {
    return streams_->make_copier(chunk);
  }

  std::unique_ptr<Event> record(Stream stream) override {
    const CudaContext::Scope scope(context_);
    cudaStream_t handle = usable(stream);
    if (cudaStreamQuery(handle) == cudaSuccess) return nullptr;
    auto event = std::make_unique<CudaEvent>(context_);
    check_cuda(cudaEventRecord(event->get(), handle), "record an event on the stream");
    return event;
  }

  void order_after_copies(Stream stream) override {
    const CudaContext::Scope scope(context_);
    streams_->order_after_reads(usable(stream));
  }

  std::shared_ptr<std::byte> allocate(std::size_t size) override {
    const CudaContext::Scope scope(context_);
    return allocate_on_gpu(context_, size);
  }

  void copy(std::byte* to, const std::byte* from, std::size_t size) override {
    const CudaContext::Scope scope(context_);
    check_cuda(cudaMemcpy(to, from, size, cudaMemcpyDefault), "copy");
    // From pageable memory, cudaMemcpy returns before the bytes have arrived.
    check_cuda(cudaStreamSynchronize(nullptr), "copy");
  }

 private:
  CudaContext context_;
  int numa_node_;
  std::optional<CopyStreams> streams_;
};

}  // namespace

std::shared_ptr<Device> make_cuda_device(int number) {
  return std::make_shared<CudaDevice>(number);
}

}  // namespace headrace::detail
