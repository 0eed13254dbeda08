#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <filesystem>

#include "headrace/size.hpp"
#include "segment/file/space.hpp"
#include "segment/opening.hpp"
#include "segment/page_cache.hpp"

namespace headrace::detail {
namespace {

/// For direct I/O whose rules are not reported. It suits both common sector sizes.
constexpr DirectAlignment kAssumedAlignment{4096, 4096};

struct FileSystem {
  /// It has nothing but the page cache, even if it accepts `O_DIRECT`.
  bool in_memory = false;
  std::uint32_t block_bytes = 1;
};

FileSystem file_system_of(int fd, const Action& action) {
  struct statfs volume {};
  action.check(::fstatfs(fd, &volume));
  const auto block = static_cast<std::uint64_t>(volume.f_bsize);
  // Network file systems report their transfer size here, which is larger than any local block.
  const bool local = std::has_single_bit(block) && block <= kMaxWriteUnit;
  return {.in_memory = volume.f_type == TMPFS_MAGIC || volume.f_type == RAMFS_MAGIC,
          .block_bytes = local ? static_cast<std::uint32_t>(block) : 1};
}

class FileStorage final : public Storage {
 public:
  /// `new_in` is the folder of a file that has just been made.
  FileStorage(const Opening& opening, UniqueFd file, UniqueFd new_in = {})
      : buffered_(std::move(file)), new_in_(std::move(new_in)) {
    const struct stat status = status_of(buffered_.get(), opening.action);
    const FileSystem volume = file_system_of(buffered_.get(), opening.action);
    if (!volume.in_memory) open_direct(opening);

    facts_.name = opening.name;
    facts_.kind = SegmentKind::file;
    facts_.writable = opening.writable();
    facts_.buffered_fd = buffered_.get();
    facts_.direct_fd = direct_.get();
    facts_.write_unit = std::max({static_cast<std::uint32_t>(::sysconf(_SC_PAGESIZE)),
                                  facts_.alignment, volume.block_bytes});
    facts_.queue_id = status.st_dev;
    facts_.location = {.device = status.st_dev, .inode = status.st_ino};
    plan_caching(opening.options.cache, opening.options.size.value_or(status.st_size),
                 volume.in_memory);

    // Last, so that no other failure can cost the old contents.
    if (opening.options.size) refill_file(buffered_.get(), *opening.options.size, opening.action);
  }

  const StorageFacts& facts() const override { return facts_; }

  std::uint64_t size() const override {
    const off_t end = ::lseek(buffered_.get(), 0, SEEK_END);
    if (end >= 0) return static_cast<std::uint64_t>(end);
    const int cause = errno;
    Action(facts_.name, "find the size").fail(cause);
  }

  void resize(std::uint64_t size) override {
    resize_file(buffered_.get(), size, Action(facts_.name, "resize"));
  }

  void discard(std::uint64_t offset, std::uint64_t length) override {
    punch_hole(buffered_.get(), offset, length, Action(facts_.name, "discard"));
  }

  void flush() override {
    const Action action(facts_.name, "flush");
    action.check(::fdatasync(buffered_.get()));
    if (!new_in_) return;
    // A folder that may be written but not read cannot be synced on its own.
    const UniqueFd folder = reopen(new_in_.get(), O_RDONLY);
    const int result = folder ? ::fsync(folder.get()) : ::syncfs(buffered_.get());
    // EINVAL is from file systems that have no such operation for folders.
    if (result != 0 && errno != EINVAL) action.fail(errno);
    new_in_ = {};
  }

  PageCache* page_cache() override { return page_cache_ ? &*page_cache_ : nullptr; }

  void describe(SegmentInfo& info) const override {
    // It counts whole pages, and the file may end within one.
    if (const auto cached = PageCache(buffered_.get(), 0, false).cached_bytes()) {
      info.cached_bytes = std::min(*cached, size());
    }
  }

 private:
  /// Finds the alignments too, which are reported even where `Cache::use` needs no descriptor.
  void open_direct(const Opening& opening) {
    const DirectAlignment alignment =
        reported_alignment(buffered_.get()).value_or(kAssumedAlignment);
    if (alignment.offset == 0 || alignment.offset > kMaxWriteUnit) return;
    UniqueFd direct = reopen(buffered_.get(), opening.access() | O_DIRECT);
    if (!direct && errno == EINVAL) return;
    opening.action.check(direct.get());
    facts_.alignment = alignment.offset;
    facts_.memory_alignment = alignment.memory;
    if (opening.options.cache != Cache::use) direct_ = std::move(direct);
  }

  void plan_caching(Cache cache, std::uint64_t size, bool in_memory) {
    if (!direct_) {
      facts_.buffering = cache == Cache::use ? Buffering::requested : Buffering::no_direct_io;
    }
    if (!direct_ || cache != Cache::bypass) page_cache_.emplace(buffered_.get(), size, in_memory);
    const bool misses_go_direct = direct_ && (!page_cache_ || page_cache_->knows());
    facts_.buffers_reads = !in_memory && !misses_go_direct;
    // A read that was wrongly thought to be cached must not start read-ahead.
    if (misses_go_direct) ::posix_fadvise(buffered_.get(), 0, 0, POSIX_FADV_RANDOM);
  }

  UniqueFd buffered_;
  UniqueFd direct_;
  UniqueFd new_in_;
  StorageFacts facts_;
  std::optional<PageCache> page_cache_;
};

/// Null if the name is taken.
std::unique_ptr<Storage> open_new(const Opening& opening) {
  const char* path = opening.parsed.path.c_str();
  UniqueFd file(::open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file && errno == EEXIST) return nullptr;
  opening.action.check(file.get());
  try {
    const std::filesystem::path parent = std::filesystem::path(path).parent_path() / ".";
    UniqueFd folder(::open(parent.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    opening.action.check(folder.get());
    return std::make_unique<FileStorage>(opening, std::move(file), std::move(folder));
  } catch (...) {
    ::unlink(path);
    throw;
  }
}

}  // namespace

std::unique_ptr<Storage> open_file(const Opening& opening) {
  const Action& action = opening.action;
  const bool create = opening.mode == Mode::create;
  if (create) {
    if (!opening.options.size) action.refuse(Code::invalid_argument, "mode w needs a size");
    if (auto storage = open_new(opening)) return storage;
  }

  const UniqueFd found = opening.locate();
  const auto size = static_cast<std::uint64_t>(status_of(found.get(), action).st_size);
  if (create && size != 0 && !opening.options.overwrite) {
    action.refuse(Code::has_data,
                  fmt::format("it already holds {}; give overwrite to replace that, or use mode r+ "
                              "to keep it",
                              format_size(size)));
  }
  UniqueFd file = reopen(found.get(), opening.access());
  action.check(file.get());
  return std::make_unique<FileStorage>(opening, std::move(file));
}

}  // namespace headrace::detail
