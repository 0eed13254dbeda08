#include "transport/cufile/cufile_vendor.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <mutex>

#include "base/clock.hpp"
#include "base/exit_guard.hpp"
#include "headrace/size.hpp"
#include "transport/cufile/path_probe.hpp"

namespace headrace::detail {
namespace {

using namespace cufile;

/// The fastest in compatibility mode, where more threads or longer batches only contend.
///
/// It sends what is not whole pages through the page cache, even from a direct descriptor. On a
/// device such a write would linger there, and such a read could be stale.
constexpr VendorLimits kLimits{.threads = 8,
                               .call_bytes = kMiB,
                               .entry_bytes = 16 * kKiB,
                               .batch_entries = 4,
                               .alignment = 4 * kKiB};

/// The process has 64 bounce buffers, and a batch that needs more than are left hangs for good.
/// Some are left to the application.
constexpr std::size_t kSlots = 48;

void set_result(Operation& operation, ssize_t result) {
  operation.result = result >= 0 ? result : -EIO;
  // It turns most errors of the system into EIO or EPERM. Another transport will tell the real one.
  operation.fault = result >= 0    ? nullptr
                    : result == -1 ? "cuFile failed, and does not say why"
                                   : describe_error(static_cast<int>(-result));
}

class CufileBatch final : public VendorBatch {
 public:
  CufileBatch(std::shared_ptr<Library> library, void* handle)
      : library_(std::move(library)), handle_(handle) {}
  CufileBatch(const CufileBatch&) = delete;
  CufileBatch& operator=(const CufileBatch&) = delete;
  ~CufileBatch() override {
    if (const ExitGuard guard; guard) library_->destroy_batch(handle_);
  }

  bool submit(std::span<Operation> operations) override {
    for (std::size_t i = 0; i < operations.size(); ++i) {
      Operation& operation = operations[i];
      set_result(operation, -1);
      entries_.at(i) = {.base = operation.base,
                        .file_offset = static_cast<off_t>(operation.offset),
                        .buffer_offset = static_cast<off_t>(operation.skip),
                        .length = operation.length,
                        .file = operation.file,
                        .is_write = operation.op == Op::write ? 1 : 0,
                        .cookie = &operation};
    }
    const ExitGuard guard;
    return guard && library_->submit_batch(handle_, static_cast<unsigned>(operations.size()),
                                           entries_.data(), 0)
                            .code == 0;
  }

  std::size_t collect(std::size_t wanted, std::chrono::milliseconds timeout) override {
    const ExitGuard guard;
    if (!guard) return wanted;
    std::array<Event, kLimits.batch_entries> events{};
    auto count = static_cast<unsigned>(wanted);
    timespec limit = to_timespec(timeout);
    // It fails when an entry has, and reports the entries all the same.
    library_->collect_batch(handle_, count, &count, events.data(), &limit);
    std::size_t ended = 0;
    for (const Event& event : std::span(events).first(count)) {
      if (event.cookie == nullptr) continue;
      set_result(*static_cast<Operation*>(event.cookie),
                 event.status == Event::kComplete ? event.result : -1);
      ++ended;
    }
    return ended;
  }

  void cancel() override {
    if (const ExitGuard guard; guard) library_->cancel_batch(handle_);
  }

 private:
  std::shared_ptr<Library> library_;
  void* handle_;
  /// The library reads them until they have ended.
  std::array<Entry, kLimits.batch_entries> entries_;
};

class CufileVendor final : public Vendor {
 public:
  std::string_view name() const override { return "cufile"; }
  std::string_view platform() const override { return "cuda"; }
  VendorLimits limits() const override { return kLimits; }

  Slots& slots() override {
    static auto* const slots = new Slots(kSlots);  // Threads may outlast static objects at exit.
    return *slots;
  }

  std::optional<std::string> rules_out_direct() const override {
    if (kernel_has_direct_path()) return std::nullopt;
    return "with neither nvidia-fs nor PCI P2PDMA, it has only its compatibility mode";
  }

  std::optional<Obstacle> start() override {
    std::call_once(started_, [this] {
      try {
        library_ = Library::open();
      } catch (const Error& error) {
        obstacle_ = {
            error.what(),
            "it is only needed for GPUDirect Storage; for that, install libcufile and nvidia-fs"};
      }
    });
    return obstacle_;
  }

  std::string describe() override {
    return fmt::format("version {}.{}; {}", library_->version / 1000, library_->version % 1000 / 10,
                       library_has_direct_path(*library_)
                           ? "direct where the storage allows it, which `headrace info` tells"
                           : "compatibility mode only, with neither nvidia-fs nor PCI P2PDMA, so "
                             "it is used only where it is named");
  }

  std::shared_ptr<void> register_file(int fd) override {
    Descriptor descriptor{.fd = fd};
    void* file = nullptr;
    const ExitGuard guard;
    const int code = guard ? library_->register_file(&file, &descriptor).code : -1;
    if (code != 0) throw Error(Code::unsupported, describe_error(code));
    return {file, [library = library_](void* handle) {
              if (const ExitGuard later; later) library->deregister_file(handle);
            }};
  }

  std::shared_ptr<void> register_buffer(std::span<std::byte> memory) override {
    const ExitGuard guard;
    if (!guard || library_->register_buffer(memory.data(), memory.size(), 0).code != 0)
      return nullptr;
    return {memory.data(), [library = library_](void* base) {
              if (const ExitGuard later; later) library->deregister_buffer(base);
            }};
  }

  DirectPath trace_read(void* file, int device) override {
    const ExitGuard guard;
    return guard ? cufile::trace_read(*library_, file, device) : DirectPath{};
  }

  void move(Operation& operation) override {
    const ExitGuard guard;
    if (!guard) return set_result(operation, -1);
    const auto offset = static_cast<off_t>(operation.offset);
    const auto skip = static_cast<off_t>(operation.skip);
    set_result(
        operation,
        operation.op == Op::read
            ? library_->read(operation.file, operation.base, operation.length, offset, skip)
            : library_->write(operation.file, operation.base, operation.length, offset, skip));
  }

  std::unique_ptr<VendorBatch> make_batch() override {
    void* handle = nullptr;
    const ExitGuard guard;
    if (!guard || library_->make_batch(&handle, kLimits.batch_entries).code != 0) return nullptr;
    return std::make_unique<CufileBatch>(library_, handle);
  }

 private:
  std::once_flag started_;
  std::shared_ptr<Library> library_;
  std::optional<Obstacle> obstacle_;
};

}  // namespace

std::shared_ptr<Vendor> make_cufile_vendor() { return std::make_shared<CufileVendor>(); }

}  // namespace headrace::detail
