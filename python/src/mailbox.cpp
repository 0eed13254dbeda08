#include <nanobind/stl/vector.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <utility>

#include "flight.hpp"

namespace headrace::python {
namespace {

/// Tells of the end of any number of batches through one descriptor.
class Mailbox {
 public:
  Mailbox() : fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (fd_ < 0) throw Error::from_errno(errno, "cannot make a descriptor to wait on");
  }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() { ::close(fd_); }

  int fd() const { return fd_; }

  void post(std::uint64_t token) {
    const std::lock_guard lock(mutex_);
    if (tokens_.empty()) ::eventfd_write(fd_, 1);
    tokens_.push_back(token);
  }

  std::vector<std::uint64_t> take() {
    const std::lock_guard lock(mutex_);
    eventfd_t count = 0;
    ::eventfd_read(fd_, &count);
    return std::exchange(tokens_, {});
  }

 private:
  int fd_;
  std::mutex mutex_;
  std::vector<std::uint64_t> tokens_;
};

struct MailboxHandle {
  std::shared_ptr<Mailbox> box = std::make_shared<Mailbox>();
};

void watch(const MailboxHandle& self, const BatchHandle& batch, std::uint64_t token) {
  batch.flight->batch().on_done([weak = std::weak_ptr(self.box), token] {
    if (const auto box = weak.lock()) box->post(token);
  });
}

}  // namespace

void bind_mailbox(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<MailboxHandle>(module, "Mailbox", "Readable while a watched batch has ended.")
      .def(nb::init<>())
      .def(
          "fileno", [](const MailboxHandle& self) { return self.box->fd(); }, "The descriptor.")
      .def("watch", watch, "batch"_a, "token"_a, "Posts `token` once the batch has ended.")
      .def(
          "take", [](const MailboxHandle& self) { return self.box->take(); },
          "The tokens that were posted since the last call.");
}

}  // namespace headrace::python
