#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace headrace::cli {

/// A bar on standard error, if that is a terminal. The destructor erases it.
class Progress {
 public:
  /// `activity` must outlive the bar.
  Progress(std::string_view activity, std::uint64_t total_bytes);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(std::uint64_t done_bytes);

 private:
  using Clock = std::chrono::steady_clock;

  std::string_view activity_;
  std::uint64_t total_bytes_;
  bool visible_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_;
};

}  // namespace headrace::cli
