#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "base/align.hpp"
#include "segment/block/claim.hpp"
#include "segment/block/discard.hpp"
#include "segment/block/identity.hpp"
#include "segment/block/signatures.hpp"
#include "segment/block/topology.hpp"
#include "segment/block/users.hpp"
#include "segment/opening.hpp"
#include "segment/page_cache.hpp"

namespace headrace::detail {
namespace {

template <typename Value>
Value ask_device(int fd, unsigned long request, const Action& action) {
  Value value{};
  action.check(::ioctl(fd, request, &value));
  return value;
}

ByteRange select_range(const Opening& opening, std::uint64_t capacity, std::uint32_t sector_bytes) {
  const SegmentName& name = opening.parsed;
  if (capacity == 0) opening.action.refuse(Code::not_found, "it has no medium: its capacity is 0");
  if (name.offset >= capacity || name.size.value_or(0) > capacity - name.offset) {
    opening.action.refuse(Code::out_of_range,
                          fmt::format("the range does not fit in the device's {} bytes", capacity));
  }
  for (const auto& [key, value] :
       {std::pair{"offset", name.offset}, {"size", name.size.value_or(0)}}) {
    if (is_aligned(value, sector_bytes)) continue;
    opening.action.refuse(
        Code::misaligned,
        fmt::format("{} {} is not a multiple of the sector size, {}", key, value, sector_bytes));
  }
  return {name.offset, name.size.value_or(capacity - name.offset)};
}

class BlockStorage final : public Storage {
 public:
  explicit BlockStorage(const Opening& opening) {
    open_device(opening);
    const Action& action = opening.action;
    const auto sector_bytes = ask_device<std::uint32_t>(fd_, BLKSSZGET, action);
    if (sector_bytes > kMaxWriteUnit) {
      action.refuse(Code::unsupported, fmt::format("its sectors are over {} bytes", kMaxWriteUnit));
    }
    device_ = status_of(fd_, action).st_rdev;
    capacity_ = ask_device<std::uint64_t>(fd_, BLKGETSIZE64, action);
    range_ = select_range(opening, capacity_, sector_bytes);
    if (claim_) {
      claim_->reserve(range_, action);
      check_writing_is_safe(opening);
      facts_.claim_fd = claim_->shared_fd();
    }

    facts_.name = opening.name;
    facts_.kind = SegmentKind::block;
    facts_.writable = opening.writable();
    facts_.base = range_.offset;
    facts_.alignment = facts_.write_unit = sector_bytes;
    const DirectAlignment reported = reported_alignment(fd_).value_or(DirectAlignment{});
    facts_.memory_alignment = reported.memory != 0 ? reported.memory : sector_bytes;
    facts_.queue_id = disk_of(device_);
    facts_.location = location_of(device_, fd_, range_.offset);
    if (opening.options.cache == Cache::use) {
      facts_.buffered_fd = fd_;
      facts_.buffering = Buffering::requested;
      facts_.buffers_reads = true;
      page_cache_.emplace(fd_, capacity_, false);
    } else {
      facts_.direct_fd = fd_;
    }
  }

  const StorageFacts& facts() const override { return facts_; }

  std::uint64_t size() const override { return range_.size; }

  void resize(std::uint64_t /*size*/) override {
    Action(facts_.name, "resize")
        .refuse(Code::unsupported, "a device's size is fixed; select a range with ?offset=&size=");
  }

  void discard(std::uint64_t offset, std::uint64_t length) override {
    discard_sectors(fd_, {range_.offset + offset, length}, Action(facts_.name, "discard"));
  }

  void flush() override {
    const Action action(facts_.name, "flush");
    action.check(::fdatasync(fd_));
  }

  PageCache* page_cache() override { return page_cache_ ? &*page_cache_ : nullptr; }

  void describe(SegmentInfo& info) const override {
    identify(device_, info);
    info.discard_zeroes = discard_zeroes(device_);
    info.users = kernel_users(device_);
    const std::vector<std::string> writers = process_users(device_, fd_).writers;
    info.users.insert(info.users.end(), writers.begin(), writers.end());
    info.signatures = find_signatures(fd_, capacity_, range_, Action(facts_.name, "inspect"));
  }

 private:
  void open_device(const Opening& opening) {
    const UniqueFd found = opening.locate();
    const int flags = opening.access() | (opening.options.cache == Cache::use ? 0 : O_DIRECT);
    if (opening.writable()) {
      fd_ = claim_.emplace(opening, found.get(), flags).fd();
    } else {
      reader_ = reopen(found.get(), flags);
      fd_ = reader_.get();
      opening.action.check(fd_);
    }
  }

  /// Runs under the claim, so that no mkfs or mount can follow the check.
  void check_writing_is_safe(const Opening& opening) const {
    // Such a device opens for writing, and then fails every write.
    if (ask_device<int>(fd_, BLKROGET, opening.action) != 0) {
      opening.action.refuse(Code::read_only, "the device is read-only; see blockdev --setrw");
    }
    if (opening.options.overwrite) return;
    const auto signatures = find_signatures(fd_, capacity_, range_, opening.action);
    if (signatures.empty()) return;
    opening.action.refuse(Code::has_data,
                          fmt::format("it holds data ({}); give overwrite to write over that",
                                      fmt::join(signatures, ", ")));
  }

  /// One of these two owns `fd_`.
  std::optional<Claim> claim_;
  UniqueFd reader_;
  int fd_ = -1;
  dev_t device_ = 0;
  std::uint64_t capacity_ = 0;
  ByteRange range_;
  StorageFacts facts_;
  std::optional<PageCache> page_cache_;
};

}  // namespace

std::unique_ptr<Storage> open_block(const Opening& opening) {
  if (opening.mode == Mode::create) {
    opening.action.refuse(Code::invalid_argument, "mode w is for files; open a device with r+");
  }
  return std::make_unique<BlockStorage>(opening);
}

}  // namespace headrace::detail
