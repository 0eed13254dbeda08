#pragma once

#include <array>

#include "base/fork.hpp"

namespace headrace::detail {

/// A random name for the owner to create in a folder. The destructor removes it.
class HiddenName {
 public:
  /// The descriptor must outlive the name.
  explicit HiddenName(int folder_fd);
  HiddenName(const HiddenName&) = delete;
  HiddenName& operator=(const HiddenName&) = delete;
  ~HiddenName();

  const char* get() const { return name_.data(); }

  /// Safe in a signal handler.
  static void remove_all() noexcept;

 private:
  void remove() const noexcept;

  ProcessMark owner_;
  int folder_fd_;
  std::array<char, 32> name_{};
};

}  // namespace headrace::detail
