#include "headrace/error.hpp"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace headrace {
namespace {

Code code_for(int system_errno) {
  switch (system_errno) {
    case ENOENT:
    case ENOTDIR:
    case ENXIO:
    case ENODEV:
    case ENOMEDIUM:
      return Code::not_found;
    case EACCES:
    case EPERM:
      return Code::permission_denied;
    case EROFS:
      return Code::read_only;
    case EBUSY:
    case ETXTBSY:
      return Code::busy;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case ENOMEM:
      return Code::no_space;
    case ECANCELED:
      return Code::canceled;
    case ETIMEDOUT:
      return Code::timed_out;
    case EFAULT:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return Code::invalid_argument;
    case ENOSYS:
    case EOPNOTSUPP:
      return Code::unsupported;
    default:
      return Code::io;
  }
}

}  // namespace

std::string_view to_string(Code code) {
  static constexpr std::array kNames = {
      "invalid_argument", "not_found", "permission_denied", "out_of_range", "misaligned",
      "read_only",        "busy",      "has_data",          "no_space",     "io",
      "corrupt",          "canceled",  "timed_out",         "unreachable",  "unsupported"};
  return kNames.at(static_cast<std::size_t>(code));
}

Error Error::from_errno(int system_errno, std::string_view context) {
  return {code_for(system_errno),
          fmt::format("{}: {}", context, std::generic_category().message(system_errno)),
          system_errno};
}

}  // namespace headrace
