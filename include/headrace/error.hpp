#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace headrace {

/// The kinds of failure that a caller can tell apart.
enum class Code : std::uint8_t {
  invalid_argument,
  not_found,
  permission_denied,
  out_of_range,
  misaligned,
  read_only,
  busy,
  has_data,
  no_space,
  io,
  corrupt,
  canceled,
  timed_out,
  unreachable,
  unsupported,
};

/// The code as it is spelled above, such as "out_of_range".
std::string_view to_string(Code code);

/// Every failure that Headrace reports. The message names the object, the operation and the cause.
class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message, int system_errno = 0)
      : std::runtime_error(message), code_(code), system_errno_(system_errno) {}

  /// An error that reads "`context`: what the system calls `system_errno`", with the nearest code.
  static Error from_errno(int system_errno, std::string_view context);

  Code code() const noexcept { return code_; }

  /// The errno behind the failure, or 0 if it did not come from the system.
  int system_errno() const noexcept { return system_errno_; }

 private:
  Code code_;
  int system_errno_;
};

}  // namespace headrace
