#include "platform/host.hpp"

#include <cstring>

#include "base/pages.hpp"

namespace headrace::detail {
namespace {

class HostCopier final : public Copier {
 public:
  explicit HostCopier(std::byte* chunk) : chunk_(chunk) {}

  void start(Op op, std::span<const CopyPiece> pieces) override {
    for (const CopyPiece& piece : pieces) {
      std::byte* staged = chunk_ + piece.chunk_offset;
      if (op == Op::read) {
        std::memcpy(piece.memory, staged, piece.length);
      } else {
        std::memcpy(staged, piece.memory, piece.length);
      }
    }
  }

  bool finished() override { return true; }

 private:
  std::byte* chunk_;
};

class HostDevice final : public Device {
 public:
  int numa_node() const override { return -1; }

  std::shared_ptr<void> pin(std::span<std::byte> /*memory*/) override { return nullptr; }

  std::unique_ptr<Copier> make_copier(std::span<std::byte> chunk) override {
    return std::make_unique<HostCopier>(chunk.data());
  }

  std::unique_ptr<Event> record(Stream /*stream*/) override { return nullptr; }

  void order_after_copies(Stream /*stream*/) override {}

  std::shared_ptr<std::byte> allocate(std::size_t size) override { return map_pages(size); }

  void copy(std::byte* to, const std::byte* from, std::size_t size) override {
    std::memcpy(to, from, size);
  }
};

}  // namespace

std::shared_ptr<Device> make_host_device() { return std::make_shared<HostDevice>(); }

}  // namespace headrace::detail
