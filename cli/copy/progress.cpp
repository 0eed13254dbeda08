#include "cli/copy/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#include "cli/report.hpp"
#include "headrace/size.hpp"

namespace headrace::cli {
namespace {

constexpr int kBarWidth = 24;
constexpr std::chrono::milliseconds kRedrawInterval(100);
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

Progress::Progress(std::string_view activity, std::uint64_t total_bytes)
    : activity_(activity),
      total_bytes_(total_bytes),
      visible_(total_bytes > 0 && ::isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (visible_) std::fputs(kEraseLine, stderr);
}

void Progress::show(std::uint64_t done_bytes) {
  const Clock::time_point now = Clock::now();
  if (!visible_ || (now < next_draw_ && done_bytes < total_bytes_)) return;
  next_draw_ = now + kRedrawInterval;

  const auto done = static_cast<double>(done_bytes);
  const double share = done / static_cast<double>(total_bytes_);
  const std::chrono::duration<double> elapsed = now - start_;
  const std::string bar(static_cast<std::size_t>(share * kBarWidth), '#');
  const std::string line =
      fmt::format("{}{} [{:<{}}] {:3.0f}% of {}, {}", kEraseLine, activity_, bar, kBarWidth,
                  share * 100, format_size(total_bytes_), format_rate(done / elapsed.count()));
  std::fputs(line.c_str(), stderr);
}

}  // namespace headrace::cli
