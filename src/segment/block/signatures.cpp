#include "segment/block/signatures.hpp"

#include <blkid.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "headrace/size.hpp"
#include "segment/opening.hpp"

namespace headrace::detail {
namespace {

std::string_view value_of(blkid_probe probe, const char* key) {
  const char* value = nullptr;
  return ::blkid_probe_lookup_value(probe, key, &value, nullptr) == 0 ? value : "";
}

std::string describe_match(blkid_probe probe) {
  if (const std::string_view table = value_of(probe, "PTTYPE"); !table.empty()) {
    if (table == "dos") return "MBR (dos) partition table";
    if (table == "gpt" || table == "PMBR") return "GPT (gpt) partition table";
    return fmt::format("{} partition table", table);
  }
  const bool file_system = value_of(probe, "USAGE") == "filesystem";
  return fmt::format("{} {}", value_of(probe, "TYPE"), file_system ? "file system" : "signature");
}

/// libblkid reads through the device's page cache, which misses writes by other hosts and through
/// partitions. It looks only within a few MiB of either end, so the rest can stay cached.
void evict_ends(int fd, ByteRange extent) {
  constexpr std::uint64_t kReach = 16 * kMiB;
  for (const std::uint64_t end : {extent.offset, extent.offset + extent.size}) {
    ::posix_fadvise(fd, static_cast<off_t>(end - std::min(end, kReach)), 2 * kReach,
                    POSIX_FADV_DONTNEED);
  }
}

/// Adds every match in turn, where `blkid_do_safeprobe` would give up on seeing two.
void probe_extent(int fd, ByteRange extent, std::vector<std::string>& found, const Action& action) {
  const std::unique_ptr<blkid_struct_probe, void (*)(blkid_probe)> owner(::blkid_new_probe(),
                                                                         ::blkid_free_probe);
  blkid_probe probe = owner.get();
  if (probe == nullptr) action.fail(ENOMEM);
  evict_ends(fd, extent);
  int result = ::blkid_probe_set_device(probe, fd, static_cast<blkid_loff_t>(extent.offset),
                                        static_cast<blkid_loff_t>(extent.size));
  // A damaged superblock still stands for someone's data.
  ::blkid_probe_set_superblocks_flags(
      probe, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_USAGE | BLKID_SUBLKS_BADCSUM);
  ::blkid_probe_enable_partitions(probe, 1);
  ::blkid_probe_set_partitions_flags(probe, BLKID_PARTS_FORCE_GPT);

  while (result == 0 && (result = ::blkid_do_probe(probe)) == 0) {
    std::string match = describe_match(probe);
    if (extent.offset != 0) match += fmt::format(" at offset {}", extent.offset);
    if (std::find(found.begin(), found.end(), match) == found.end()) found.push_back(match);
  }
  evict_ends(fd, extent);
  if (result < 0) {
    action.refuse(Code::io, "reading it failed, so there is no telling what it holds", EIO);
  }
}

}  // namespace

std::vector<std::string> find_signatures(int fd, std::uint64_t capacity, ByteRange range,
                                         const Action& action) {
  // libblkid's reads are not aligned for O_DIRECT.
  const UniqueFd buffered = reopen(fd, O_RDONLY);
  action.check(buffered.get());

  std::vector<std::string> found;
  probe_extent(buffered.get(), {0, capacity}, found, action);
  // What begins with the range may reach beyond it, or end with it and keep its signature there.
  const ByteRange rest{range.offset, capacity - range.offset};
  if (range.offset != 0) probe_extent(buffered.get(), rest, found, action);
  if (range.size != rest.size) probe_extent(buffered.get(), range, found, action);
  return found;
}

}  // namespace headrace::detail
