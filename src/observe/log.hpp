#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "headrace/options.hpp"

namespace headrace::detail {

/// Lines for standard error. Any thread may call it.
class Log {
 public:
  explicit Log(LogLevel level) : level_(level) {}

  template <class... Arguments>
  void write(LogLevel level, fmt::format_string<Arguments...> format,
             Arguments&&... arguments) const {
    if (level > level_) return;
    std::string text = fmt::format(format, std::forward<Arguments>(arguments)...);
    // A segment's name must not make a line of its own, or steer a terminal.
    std::ranges::replace_if(
        text, [](unsigned char byte) { return byte < ' '; }, '?');
    std::fprintf(stderr, "headrace: %s: %s\n", level == LogLevel::warning ? "warning" : "info",
                 text.c_str());
  }

 private:
  LogLevel level_;
};

}  // namespace headrace::detail
