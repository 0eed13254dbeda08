#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "support/fake_accelerator.hpp"
#include "transport/direct_storage/vendor.hpp"

namespace headrace::test {

/// A direct-storage library named "fakeds" for the fake accelerator. Its batches end one entry at a
/// time, last first. A breach of the rules that real ones have fails the running test.
class FakeVendor final : public detail::Vendor {
 public:
  static constexpr std::ptrdiff_t kSlots = 6;

  /// Memory that this library can reach.
  FakeMemory allocate(std::size_t size);

  const std::shared_ptr<FakeAccelerator> gpu = std::make_shared<FakeAccelerator>();

  std::atomic<DirectMode> mode = DirectMode::direct;
  std::atomic<bool> kernel_lacks_path = false;
  std::atomic<bool> refuses_buffers = false;
  /// A submit then starts its first entry, and fails.
  std::atomic<bool> refuses_batches = false;
  std::atomic<bool> fails = false;

  std::atomic<int> starts = 0;
  std::atomic<int> files = 0;
  std::atomic<int> batches_made = 0;
  std::atomic<int> entries_batched = 0;
  std::atomic<std::uint64_t> bytes_in_place = 0;
  std::atomic<std::uint64_t> bytes_registered = 0;

  std::string_view name() const override { return "fakeds"; }
  std::string_view platform() const override { return "fake"; }
  detail::VendorLimits limits() const override;
  detail::Slots& slots() override { return slots_; }
  std::optional<std::string> rules_out_direct() const override;
  std::optional<Obstacle> start() override;
  std::string describe() override { return "a fake"; }
  std::shared_ptr<void> register_file(int fd) override;
  std::shared_ptr<void> register_buffer(std::span<std::byte> memory) override;
  DirectPath trace_read(void* /*file*/, int /*device*/) override {
    return {mode, "as the test says"};
  }
  void move(detail::Operation& operation) override;
  std::unique_ptr<detail::VendorBatch> make_batch() override;

 private:
  class Batch;

  void carry_out(detail::Operation& operation);

  detail::Slots slots_{kSlots};
  std::atomic<std::ptrdiff_t> in_flight_ = 0;
  std::mutex mutex_;
  std::vector<FakeMemory> memories_;
  std::set<std::byte*> bases_;
};

}  // namespace headrace::test
