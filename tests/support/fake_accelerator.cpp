#include "support/fake_accelerator.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/fake_machine.hpp"

namespace headrace::test {
namespace {

using Fault = FakeAccelerator::Fault;
using Machine = std::shared_ptr<FakeMachine>;
using Mark = FakeMachine::Mark;

[[noreturn]] void throw_injected() { throw Error(Code::io, "fake: injected fault"); }

class FakeEvent final : public Event {
 public:
  FakeEvent(Machine machine, Mark mark) : machine_(std::move(machine)), mark_(mark) {}
  bool finished() override {
    return machine_->ask([&] { return mark_.reached(); });
  }

 private:
  Machine machine_;
  Mark mark_;
};

class FakeCopier final : public Copier {
 public:
  FakeCopier(Machine machine, int device, std::span<std::byte> chunk, std::weak_ptr<void> pin)
      : machine_(std::move(machine)), device_(device), chunk_(chunk), pin_(std::move(pin)) {
    EXPECT_LE(chunk.size(), kMaxChunkBytes);
  }
  ~FakeCopier() override {
    EXPECT_TRUE(idle()) << "a copier was destroyed while its copy ran";
    EXPECT_FALSE(pin_.expired()) << "a chunk was unpinned before its copier was destroyed";
  }

  void start(Op op, std::span<const CopyPiece> pieces) override {
    EXPECT_TRUE(idle()) << "a copier was started while its last copy ran";
    EXPECT_LE(pieces.size(), kMaxCopyPieces);
    for (const CopyPiece& piece : pieces) check(piece);
    machine_->change([&] {
      if (machine_->fault == Fault::copy_start) throw_injected();
      failed_ = machine_->fault == Fault::copy_finish;
      pieces_.assign(pieces.begin(), failed_ ? pieces.begin() : pieces.end());
      FakeMachine::Queue& queue = machine_->copy_queue(device_, op);
      queue.tasks.push_back({[this, op] { copy(op); }});
      mark_ = queue.mark();
      ++machine_->counts.copies_started;
    });
  }

  bool finished() override {
    if (!idle()) return false;
    if (std::exchange(failed_, false)) throw_injected();
    return true;
  }

 private:
  bool idle() {
    return machine_->ask([&] { return mark_.reached(); });
  }

  void check(const CopyPiece& piece) const {
    const MemoryRange range = machine_->locate(piece.memory);
    EXPECT_EQ(range.device, device_) << "a piece is not on the copier's device";
    EXPECT_LE(reinterpret_cast<std::uintptr_t>(piece.memory) + piece.length, range.end);
    EXPECT_LE(std::size_t{piece.chunk_offset} + piece.length, chunk_.size());
  }

  void copy(Op op) const {
    for (const CopyPiece& piece : pieces_) {
      std::byte* to = machine_->reachable(piece.memory);
      std::byte* from = chunk_.data() + piece.chunk_offset;
      if (op == Op::write) std::swap(to, from);
      std::memcpy(to, from, piece.length);
    }
  }

  Machine machine_;
  int device_;
  std::span<std::byte> chunk_;
  std::weak_ptr<void> pin_;
  std::vector<CopyPiece> pieces_;
  Mark mark_;
  bool failed_ = false;
};

class FakeDevice final : public Device {
 public:
  FakeDevice(Machine machine, int number) : machine_(std::move(machine)), number_(number) {}

  int numa_node() const override { return -1; }

  std::shared_ptr<void> pin(std::span<std::byte> memory) override {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory.data()) % 4096, 0U);
    return machine_->change([&] {
      if (machine_->fault == Fault::pin) throw_injected();
      auto& counts = machine_->counts;
      counts.pinned_bytes += memory.size();
      counts.peak_pinned_bytes = std::max(counts.peak_pinned_bytes, counts.pinned_bytes);
      std::shared_ptr<void> pin(memory.data(), [machine = machine_, size = memory.size()](void*) {
        machine->change([&] { machine->counts.pinned_bytes -= size; });
      });
      pins_.emplace_back(memory, pin);
      return pin;
    });
  }

  std::unique_ptr<Copier> make_copier(std::span<std::byte> chunk) override {
    const std::weak_ptr<void> pin = machine_->ask([&] { return pin_around(chunk); });
    EXPECT_FALSE(pin.expired()) << "a chunk is not pinned";
    return std::make_unique<FakeCopier>(machine_, number_, chunk, pin);
  }

  std::unique_ptr<Event> record(Stream stream) override {
    return machine_->ask([&]() -> std::unique_ptr<Event> {
      const FakeMachine::Queue& queue = machine_->queue_of(stream, number_);
      if (queue.capturing) throw Error(Code::invalid_argument, "fake: the stream is capturing");
      if (queue.tasks.empty()) return nullptr;
      return std::make_unique<FakeEvent>(machine_, queue.mark());
    });
  }

  void order_after_copies(Stream stream) override {
    machine_->change([&] {
      const Mark copies = machine_->copy_queue(number_, Op::read).mark();
      machine_->queue_of(stream, number_).tasks.push_back({[] {}, copies});
    });
  }

  std::shared_ptr<std::byte> allocate(std::size_t size) override {
    return {machine_, machine_->allocate(size, number_).data};
  }

  void copy(std::byte* to, const std::byte* from, std::size_t size) override {
    std::memcpy(machine_->reachable(to), machine_->reachable(from), size);
  }

 private:
  std::weak_ptr<void> pin_around(std::span<std::byte> chunk) const {
    for (const auto& [memory, pin] : pins_) {
      if (!pin.expired() && chunk.data() >= memory.data() &&
          chunk.data() + chunk.size() <= memory.data() + memory.size()) {
        return pin;
      }
    }
    return {};
  }

  Machine machine_;
  int number_;
  std::vector<std::pair<std::span<std::byte>, std::weak_ptr<void>>> pins_;
};

}  // namespace

FakeAccelerator::FakeAccelerator() : machine_(std::make_shared<FakeMachine>()) {}

FakeMemory FakeAccelerator::allocate(std::size_t size, int device) {
  return machine_->allocate(size, device);
}

Stream FakeAccelerator::make_stream(int device) {
  return machine_->change([&] { return Stream{&machine_->add_queue(device)}; });
}

void FakeAccelerator::launch(Stream stream, std::function<void()> kernel) {
  machine_->change([&] { machine_->queue_of(stream).tasks.push_back({std::move(kernel)}); });
}

void FakeAccelerator::block(Stream stream) {
  machine_->change([&] { machine_->queue_of(stream).blocked = true; });
  launch(stream, [] {});
}

void FakeAccelerator::unblock(Stream stream) {
  machine_->change([&] { machine_->queue_of(stream).blocked = false; });
}

void FakeAccelerator::synchronize(Stream stream) {
  machine_->await(machine_->ask([&] { return machine_->queue_of(stream).mark(); }));
}

void FakeAccelerator::begin_capture(Stream stream) {
  machine_->change([&] { machine_->queue_of(stream).capturing = true; });
}

void FakeAccelerator::hold_copies(bool held) {
  machine_->change([&] {
    for (int device = 0; device < FakeMachine::kDevices; ++device) {
      for (const Op op : {Op::read, Op::write}) machine_->copy_queue(device, op).blocked = held;
    }
  });
}

void FakeAccelerator::inject(Fault fault) {
  machine_->change([&] { machine_->fault = fault; });
}

FakeAccelerator::Counts FakeAccelerator::counts() const {
  return machine_->ask([&] { return machine_->counts; });
}

MemoryRange FakeAccelerator::locate(const void* address) { return machine_->locate(address); }

int FakeAccelerator::device_of(Stream stream) {
  return machine_->ask([&] { return machine_->queue_of(stream).device; });
}

std::shared_ptr<Device> FakeAccelerator::open_device(int number) {
  return std::make_shared<FakeDevice>(machine_, number);
}

}  // namespace headrace::test
