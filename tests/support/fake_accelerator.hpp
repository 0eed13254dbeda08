#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "headrace/platform.hpp"
#include "support/files.hpp"

namespace headrace::test {

class FakeMachine;

/// Accelerator memory. Neither the CPU nor the kernel can touch `data`; its bytes are in `shadow`.
struct FakeMemory {
  std::byte* data = nullptr;
  std::span<std::byte> shadow;
};

/// A platform named "fake", with two devices, whose work is done late and on another thread. A
/// breach of the platform contract fails the running test.
class FakeAccelerator final : public Platform {
 public:
  FakeAccelerator();

  /// Zeroed memory that lives as long as the accelerator.
  FakeMemory allocate(std::size_t size, int device = 0);

  /// A new stream. The null stream is device 0's default stream.
  Stream make_stream(int device = 0);
  /// Enqueues `kernel`, which may use shadows. It must not wait: one thread runs all the work.
  void launch(Stream stream, std::function<void()> kernel);
  /// Nothing on the stream runs until `unblock`.
  void block(Stream stream);
  void unblock(Stream stream);
  void synchronize(Stream stream);
  /// Makes `Device::record` refuse the stream, as CUDA does during graph capture.
  void begin_capture(Stream stream);

  /// While held, copies are enqueued but do not run.
  void hold_copies(bool held);

  enum class Fault { none, pin, copy_start, copy_finish };
  /// Every such call fails with "injected fault", until the next `inject`.
  void inject(Fault fault);

  struct Counts {
    std::size_t pinned_bytes = 0;
    std::size_t peak_pinned_bytes = 0;
    std::size_t copies_started = 0;
  };
  Counts counts() const;

  std::string_view name() const override { return "fake"; }
  std::optional<Obstacle> probe() override { return std::nullopt; }
  std::string describe() override { return "two fake devices"; }
  MemoryRange locate(const void* address) override;
  int device_of(Stream stream) override;
  std::shared_ptr<Device> open_device(int number) override;

 private:
  std::shared_ptr<FakeMachine> machine_;
};

}  // namespace headrace::test
