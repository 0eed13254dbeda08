#include "routing/fake_vendor.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "headrace/size.hpp"

namespace headrace::test {

using detail::Operation;

class FakeVendor::Batch final : public detail::VendorBatch {
 public:
  explicit Batch(FakeVendor& vendor) : vendor_(vendor) {}
  ~Batch() override { EXPECT_TRUE(pending_.empty()) << "destroyed with entries in flight"; }

  bool submit(std::span<Operation> operations) override {
    EXPECT_TRUE(pending_.empty());
    EXPECT_LE(operations.size(), vendor_.limits().batch_entries);
    const bool refused = vendor_.refuses_batches;
    pending_ = operations.first(refused ? 1 : operations.size());
    EXPECT_LE(vendor_.in_flight_ += std::ssize(pending_), kSlots) << "a real one would hang";
    return !refused;
  }

  std::size_t collect(std::size_t /*wanted*/, std::chrono::milliseconds /*timeout*/) override {
    if (pending_.empty()) return 0;
    EXPECT_LE(pending_.back().length, vendor_.limits().entry_bytes);
    vendor_.carry_out(pending_.back());
    ++vendor_.entries_batched;
    pending_ = pending_.first(pending_.size() - 1);
    return 1;
  }

  void cancel() override {}

 private:
  FakeVendor& vendor_;
  std::span<Operation> pending_;
};

FakeMemory FakeVendor::allocate(std::size_t size) {
  const std::lock_guard lock(mutex_);
  return memories_.emplace_back(gpu->allocate(size));
}

detail::VendorLimits FakeVendor::limits() const {
  return {.threads = 3,
          .call_bytes = 256 * kKiB,
          .entry_bytes = 16 * kKiB,
          .batch_entries = 4,
          .alignment = 4 * kKiB};
}

std::optional<std::string> FakeVendor::rules_out_direct() const {
  return kernel_lacks_path ? std::optional<std::string>("no kernel module") : std::nullopt;
}

std::optional<Obstacle> FakeVendor::start() {
  ++starts;
  return std::nullopt;
}

std::shared_ptr<void> FakeVendor::register_file(int fd) {
  if (mode == DirectMode::refused) throw Error(Code::unsupported, "no such file system");
  ++files;
  return {new int(fd), [this](const int* handle) {
            --files;
            delete handle;
          }};
}

std::shared_ptr<void> FakeVendor::register_buffer(std::span<std::byte> memory) {
  if (refuses_buffers) return nullptr;
  const std::lock_guard lock(mutex_);
  EXPECT_TRUE(bases_.insert(memory.data()).second) << "registered twice";
  return {memory.data(), [this](std::byte* base) {
            const std::lock_guard later(mutex_);
            bases_.erase(base);
          }};
}

void FakeVendor::move(Operation& operation) {
  EXPECT_LE(++in_flight_, kSlots);
  EXPECT_LE(operation.length, limits().call_bytes);
  carry_out(operation);
}

std::unique_ptr<detail::VendorBatch> FakeVendor::make_batch() {
  ++batches_made;
  return std::make_unique<Batch>(*this);
}

void FakeVendor::carry_out(Operation& operation) {
  std::byte* memory = operation.base + operation.skip;
  {
    const std::lock_guard lock(mutex_);
    if (bases_.contains(operation.base)) bytes_registered += operation.length;
    for (const auto& [data, shadow] : memories_) {
      if (memory < data || memory >= data + shadow.size()) continue;
      EXPECT_LE(memory + operation.length, data + shadow.size()) << "spans two allocations";
      memory = shadow.data() + (memory - data);
      bytes_in_place += operation.length;
      break;
    }
  }
  const int fd = *static_cast<int*>(operation.file);
  if ((::fcntl(fd, F_GETFL) & O_DIRECT) != 0) {
    EXPECT_EQ((operation.offset | operation.length) % limits().alignment, 0);
  }
  const auto offset = static_cast<off_t>(operation.offset);
  const ssize_t moved = fails                      ? -1
                        : operation.op == Op::read ? ::pread(fd, memory, operation.length, offset)
                                                   : ::pwrite(fd, memory, operation.length, offset);
  operation.result = moved >= 0 ? moved : -EIO;
  operation.fault = moved >= 0 ? nullptr : "the fake library failed";
  --in_flight_;
}

}  // namespace headrace::test
