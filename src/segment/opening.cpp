#include "segment/opening.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

namespace headrace::detail {
namespace {

std::string_view type_name(mode_t mode) {
  switch (mode & S_IFMT) {
    case S_IFDIR:
      return "a folder";
    case S_IFCHR:
      return "a character device";
    case S_IFIFO:
      return "a pipe";
    default:
      return "a socket or another special file";
  }
}

std::string_view verb_for(Mode mode) {
  if (mode == Mode::create) return "create";
  return mode == Mode::read ? "open" : "open for writing";
}

}  // namespace

Action::Action(std::string_view name, std::string_view verb)
    : context_(fmt::format("{}: cannot {}", name, verb)) {}

void Action::refuse(Code code, std::string_view why, int system_errno) const {
  throw Error(code, fmt::format("{}: {}", context_, why), system_errno);
}

void Action::fail(int system_errno) const { throw Error::from_errno(system_errno, context_); }

void Action::check(std::int64_t result) const {
  if (result < 0) fail(errno);
}

int Opening::access() const { return writable() ? O_RDWR : O_RDONLY; }

UniqueFd Opening::locate() const {
  UniqueFd found(::open(parsed.path.c_str(), O_PATH | O_CLOEXEC));
  if (!found) {
    const int cause = errno;
    std::error_code ignored;
    if (cause != ENOENT || !std::filesystem::is_symlink(parsed.path, ignored)) action.fail(cause);
    action.refuse(Code::not_found, "it is a symbolic link whose target is missing", cause);
  }
  const mode_t type = status_of(found.get(), action).st_mode;
  const bool wants_file = parsed.kind != SegmentKind::block;
  if (wants_file ? S_ISREG(type) : S_ISBLK(type)) return found;

  if (S_ISREG(type) || S_ISBLK(type)) {
    action.refuse(
        Code::invalid_argument,
        fmt::format("it is a {}; name it {}://{}", wants_file ? "block device" : "regular file",
                    wants_file ? "block" : "file",
                    std::filesystem::absolute(parsed.path).string()));
  }
  action.refuse(Code::invalid_argument, fmt::format("it is {}, not a {}", type_name(type),
                                                    wants_file ? "regular file" : "block device"));
}

UniqueFd reopen(int fd, int flags) {
  const std::string link = fmt::format("/proc/self/fd/{}", fd);
  return UniqueFd(::open(link.c_str(), flags | O_CLOEXEC));
}

struct stat status_of(int fd, const Action& action) {
  struct stat status {};
  action.check(::fstat(fd, &status));
  return status;
}

std::optional<DirectAlignment> reported_alignment(int fd) {
  // Headers from before Linux 6.1 lack these, but the layout of `statx` is fixed.
  constexpr unsigned kStatxDioAlign = 0x2000;
  constexpr std::size_t kMemoryAlignAt = 0x98;
  constexpr std::size_t kOffsetAlignAt = 0x9c;

  struct statx status {};
  if (::statx(fd, "", AT_EMPTY_PATH, kStatxDioAlign, &status) != 0 ||
      (status.stx_mask & kStatxDioAlign) == 0) {
    return std::nullopt;
  }
  const auto* bytes = reinterpret_cast<const std::byte*>(&status);
  DirectAlignment alignment;
  std::memcpy(&alignment.memory, bytes + kMemoryAlignAt, sizeof alignment.memory);
  std::memcpy(&alignment.offset, bytes + kOffsetAlignAt, sizeof alignment.offset);
  return alignment;
}

std::unique_ptr<Storage> open_storage(std::string_view name, Mode mode,
                                      const OpenOptions& options) {
  const Opening opening{name, SegmentName::parse(name), mode, options, {name, verb_for(mode)}};
  if (options.size && mode != Mode::create) {
    opening.action.refuse(Code::invalid_argument,
                          "size is only for mode w; resize a file, or give a device ?size=");
  }
  if (opening.parsed.kind == SegmentKind::volume) return open_volume(opening);
  return opening.parsed.kind == SegmentKind::file ? open_file(opening) : open_block(opening);
}

}  // namespace headrace::detail
