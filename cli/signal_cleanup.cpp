#include "cli/signal_cleanup.hpp"

#include "headrace/temp_file.hpp"

namespace headrace::cli {
namespace {

void remove_and_die(int signal) {
  TempFile::remove_all_names();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

SignalCleanup::SignalCleanup() {
  struct sigaction action {};
  action.sa_handler = remove_and_die;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], nullptr, &earlier_actions_[i]);
    // A signal that is ignored, as under nohup, stays so.
    if (earlier_actions_[i].sa_handler != SIG_IGN) ::sigaction(kSignals[i], &action, nullptr);
  }
}

SignalCleanup::~SignalCleanup() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], &earlier_actions_[i], nullptr);
  }
}

}  // namespace headrace::cli
