#include "capi/boundary.hpp"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <new>

namespace headrace::detail {
namespace {

/// Plain data, so that recording a failure cannot fail, and works while a thread exits. There is
/// room for the longest path and a cause.
struct Failure {
  std::array<char, 6144> message;
  int system_errno;
};

thread_local Failure latest;

hr_code record(hr_code code, int system_errno, const char* function, const char* message) {
  std::snprintf(latest.message.data(), latest.message.size(), "%s%s%s", function,
                *function != '\0' ? ": " : "", message);
  latest.system_errno = system_errno;
  return code;
}

}  // namespace

hr_code to_c(Code code) { return static_cast<hr_code>(static_cast<int>(code) + 1); }

hr_code record_failure(const char* function) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(to_c(error.code()), error.system_errno(), "", error.what());
  } catch (const std::bad_alloc&) {
    return record(HR_NO_SPACE, ENOMEM, function, "out of memory");
  } catch (const std::length_error&) {
    return record(HR_INVALID_ARGUMENT, 0, function, "a count is larger than any array can be");
  } catch (const std::exception& error) {
    return record(HR_IO, 0, function, error.what());
  } catch (...) {
    return record(HR_IO, 0, function, "an exception of an unknown type was thrown");
  }
}

void Call::refuse(std::string_view why) const {
  throw Error(Code::invalid_argument, fmt::format("{}: {}", function_, why));
}

std::vector<std::string> Call::strings(const char* const* items, std::size_t count,
                                       const char* name) const {
  std::vector<std::string> copies;
  for (const char* item : array(items, count, name)) {
    if (item == nullptr) refuse(fmt::format("{}[{}] is NULL", name, copies.size()));
    copies.emplace_back(item);
  }
  return copies;
}

void Call::refuse_null(const char* name) const { refuse(fmt::format("{} is NULL", name)); }

}  // namespace headrace::detail

const char* hr_code_name(int code) {
  if (code == HR_OK) return "ok";
  if (code < HR_OK || code > HR_UNSUPPORTED) return "unknown";
  return headrace::to_string(static_cast<headrace::Code>(code - 1)).data();  // A literal.
}

const char* hr_error_message() { return headrace::detail::latest.message.data(); }

int hr_error_errno() { return headrace::detail::latest.system_errno; }
