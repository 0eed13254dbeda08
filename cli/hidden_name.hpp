#pragma once

#include <array>
#include <csignal>

namespace headrace::cli {

/// A random name for the owner to create in a folder. It is removed by the destructor, or by a
/// signal that asks the process to end. Only one may exist at a time.
class HiddenName {
 public:
  /// The descriptor must outlive the name.
  explicit HiddenName(int folder_fd);
  HiddenName(const HiddenName&) = delete;
  HiddenName& operator=(const HiddenName&) = delete;
  ~HiddenName();

  const char* get() const { return name_.data(); }

 private:
  static constexpr std::array kSignals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

  static void remove_and_die(int signal);

  int folder_fd_;
  std::array<char, 32> name_{};
  std::array<struct sigaction, kSignals.size()> earlier_actions_{};
};

}  // namespace headrace::cli
