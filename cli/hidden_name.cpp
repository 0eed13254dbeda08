#include "cli/hidden_name.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <random>

namespace headrace::cli {
namespace {

std::atomic<const HiddenName*> current{nullptr};

}  // namespace

HiddenName::HiddenName(int folder_fd) : folder_fd_(folder_fd) {
  std::random_device random;
  fmt::format_to(name_.data(), ".headrace-{:08x}{:08x}", random(), random());
  current = this;

  struct sigaction action {};
  action.sa_handler = remove_and_die;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], nullptr, &earlier_actions_[i]);
    // A signal that is ignored, as under nohup, stays so.
    if (earlier_actions_[i].sa_handler != SIG_IGN) ::sigaction(kSignals[i], &action, nullptr);
  }
}

HiddenName::~HiddenName() {
  ::unlinkat(folder_fd_, get(), 0);
  current = nullptr;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], &earlier_actions_[i], nullptr);
  }
}

void HiddenName::remove_and_die(int signal) {
  if (const HiddenName* name = current) ::unlinkat(name->folder_fd_, name->get(), 0);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace headrace::cli
