#include "files/hidden_name.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <random>

namespace headrace::detail {
namespace {

/// A signal handler reads it, so it has no lock and does not grow.
std::array<std::atomic<const HiddenName*>, 64> live_names{};

void swap_entry(const HiddenName* from, const HiddenName* to) {
  for (auto& entry : live_names) {
    const HiddenName* expected = from;
    if (entry.compare_exchange_strong(expected, to)) return;
  }
}

}  // namespace

HiddenName::HiddenName(int folder_fd) : folder_fd_(folder_fd) {
  std::random_device random;
  fmt::format_to(name_.data(), ".headrace-{:08x}{:08x}", random(), random());
  swap_entry(nullptr, this);
}

HiddenName::~HiddenName() {
  remove();
  swap_entry(this, nullptr);
}

void HiddenName::remove_all() noexcept {
  for (const auto& entry : live_names) {
    if (const HiddenName* name = entry) name->remove();
  }
}

void HiddenName::remove() const noexcept {
  if (!owner_.forked()) ::unlinkat(folder_fd_, get(), 0);
}

}  // namespace headrace::detail
