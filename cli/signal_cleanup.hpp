#pragma once

#include <array>
#include <csignal>

namespace headrace::cli {

/// While this lives, a signal that asks the process to end first removes its temporary files.
class SignalCleanup {
 public:
  SignalCleanup();
  SignalCleanup(const SignalCleanup&) = delete;
  SignalCleanup& operator=(const SignalCleanup&) = delete;
  ~SignalCleanup();

 private:
  static constexpr std::array kSignals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

  std::array<struct sigaction, kSignals.size()> earlier_actions_{};
};

}  // namespace headrace::cli
