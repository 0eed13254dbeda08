#include "cli/temp_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

namespace headrace::cli {

Descriptor::Descriptor(int fd, std::string_view context) : fd_(check(fd, context)) {}

Descriptor::~Descriptor() { ::close(fd_); }

TempFile::TempFile(const std::filesystem::path& folder, mode_t mode, std::string label)
    : label_(std::move(label)),
      cannot_create_(fmt::format("{}: cannot create a file in {}", label_, folder.string())),
      folder_(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), cannot_create_),
      file_(create(mode), cannot_create_) {}

int TempFile::create(mode_t mode) {
  const int fd = ::openat(folder_.get(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  if (fd >= 0 || errno != EOPNOTSUPP) return fd;
  name_.emplace(folder_.get());
  return ::openat(folder_.get(), name_->get(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
}

std::string TempFile::path() const { return fmt::format("/proc/self/fd/{}", fd()); }

Error TempFile::relabel(const Error& error) const {
  std::string message = error.what();
  for (const std::string& name : {"file://" + path(), path()}) {
    if (const auto at = message.find(name); at != std::string::npos) {
      message.replace(at, name.size(), label_);
      break;
    }
  }
  return {error.code(), message, error.system_errno()};
}

int TempFile::link_as(const char* name) const {
  return ::linkat(AT_FDCWD, path().c_str(), folder_.get(), name, AT_SYMLINK_FOLLOW);
}

int TempFile::move_to(const char* name, bool replace) {
  const int folder = folder_.get();
  if (!name_) {
    if (!replace) return link_as(name);
    // Only a rename can replace a file, and it needs a name to start from.
    name_.emplace(folder);
    if (link_as(name_->get()) != 0) return -1;
  }
  const int result =
      ::renameat2(folder, name_->get(), folder, name, replace ? 0 : RENAME_NOREPLACE);
  // NFS lacks the flag, but has hard links.
  return result != 0 && errno == EINVAL && !replace ? link_as(name) : result;
}

void TempFile::flush() const {
  const std::string cannot_flush = label_ + ": cannot flush";
  check(::fsync(fd()), cannot_flush);
}

bool TempFile::publish(const std::string& name, bool replace) {
  const std::string cannot_publish = label_ + ": cannot put the new file in place";
  const std::string cannot_flush = label_ + ": cannot flush its folder";
  const int result = move_to(name.c_str(), replace);
  if (result != 0 && errno == EEXIST && !replace) return false;
  check(result, cannot_publish);
  name_.reset();
  // Some network file systems cannot flush a folder, and have no need to.
  if (::fsync(folder_.get()) != 0 && errno != EINVAL) throw Error::from_errno(errno, cannot_flush);
  return true;
}

}  // namespace headrace::cli
