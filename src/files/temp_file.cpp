#include "headrace/temp_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <optional>
#include <utility>

#include "base/unique_fd.hpp"
#include "files/check.hpp"
#include "files/hidden_name.hpp"

namespace headrace {

using detail::check;
using detail::UniqueFd;

struct TempFile::State {
  UniqueFd folder;
  std::optional<detail::HiddenName> name;
  UniqueFd file;
};

TempFile::TempFile(const std::filesystem::path& folder, mode_t mode, std::string label)
    : label_(std::move(label)), state_(std::make_unique<State>()) {
  const std::string context =
      fmt::format("{}: cannot create a file in {}", label_, folder.string());
  state_->folder =
      UniqueFd(check(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), context));
  state_->file = UniqueFd(check(create(mode), context));
}

TempFile::~TempFile() = default;

int TempFile::create(mode_t mode) {
  const int fd = ::openat(state_->folder.get(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  if (fd >= 0 || errno != EOPNOTSUPP) return fd;
  state_->name.emplace(state_->folder.get());
  return ::openat(state_->folder.get(), state_->name->get(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC,
                  mode);
}

int TempFile::fd() const { return state_->file.get(); }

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

void TempFile::remove_name() { state_->name.reset(); }

void TempFile::remove_all_names() noexcept { detail::HiddenName::remove_all(); }

int TempFile::link_as(const char* name) const {
  return ::linkat(AT_FDCWD, path().c_str(), state_->folder.get(), name, AT_SYMLINK_FOLLOW);
}

int TempFile::move_to(const char* name, bool replace) {
  const int folder = state_->folder.get();
  if (!state_->name) {
    if (!replace) return link_as(name);
    // Only a rename can replace a file, and it needs a name to start from.
    state_->name.emplace(folder);
    if (link_as(state_->name->get()) != 0) return -1;
  }
  const int result =
      ::renameat2(folder, state_->name->get(), folder, name, replace ? 0 : RENAME_NOREPLACE);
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
  state_->name.reset();
  // Some network file systems cannot flush a folder, and have no need to.
  if (::fsync(state_->folder.get()) != 0 && errno != EINVAL)
    throw Error::from_errno(errno, cannot_flush);
  return true;
}

}  // namespace headrace
