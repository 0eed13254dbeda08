#include "segment/volume/members.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "segment/block/identity.hpp"

namespace headrace::detail {
namespace {

std::string name_of(const MemberEntry& entry, const std::filesystem::path& folder) {
  const std::string path = SegmentName::parse(entry.segment).path;
  if (path != entry.segment) return entry.segment;
  const std::string whole = folder / path;
  std::error_code ignored;
  return entry.either_kind && std::filesystem::is_block_file(whole, ignored) ? "block://" + whole
                                                                             : whole;
}

std::string label(const Descriptor& volume, std::size_t index) {
  const unsigned line = volume.members[index].line;
  return fmt::format("member {}{}", index + 1, line != 0 ? fmt::format(" (line {})", line) : "");
}

class Checker {
 public:
  Checker(const Descriptor& volume, const Members& members, const Action& action)
      : volume_(volume), members_(members), action_(action) {
    for (const auto& member : members) ids_.push_back(identity_of(*member));
  }

  void check_listed_once(std::size_t index) const {
    for (std::size_t other = 0; other < index; ++other) {
      if (!share_bytes(index, other)) continue;
      refuse(index, Code::invalid_argument,
             fmt::format("is listed twice: it has bytes in common with {}", describe(other)));
    }
  }

  void check_identity(std::size_t index) const {
    const std::string& recorded = volume_.members[index].id;
    if (recorded.empty() || recorded == ids_[index]) return;
    const auto elsewhere = std::ranges::find(ids_, recorded);
    refuse(index, Code::invalid_argument,
           fmt::format("has been swapped: its identity is \"{}\", and the descriptor records "
                       "\"{}\"{}; correct its name, or its \"id\" if the data was copied there",
                       ids_[index], recorded,
                       elsewhere == ids_.end()
                           ? ""
                           : ", which is now " + facts(elsewhere - ids_.begin()).name));
  }

  void check_shape(std::size_t index) const {
    const std::uint64_t length = volume_.members[index].length;
    if (const std::uint64_t capacity = members_[index]->size(); length > capacity) {
      refuse(index, Code::out_of_range,
             fmt::format("has the length {}, but holds only {} bytes", length, capacity));
    }
    if (const std::uint32_t unit = facts(index).write_unit; volume_.stripe % unit != 0) {
      refuse(index, Code::misaligned,
             fmt::format("is written in units of {} bytes, and the stripe, {}, is not a multiple "
                         "of that",
                         unit, volume_.stripe));
    }
  }

 private:
  const StorageFacts& facts(std::size_t index) const { return members_[index]->facts(); }

  std::string describe(std::size_t index) const {
    return fmt::format("{}, {}", label(volume_, index), facts(index).name);
  }

  [[noreturn]] void refuse(std::size_t index, Code code, std::string_view why) const {
    action_.refuse(code, fmt::format("{}, {}", describe(index), why));
  }

  bool share_bytes(std::size_t a, std::size_t b) const {
    const auto meet = [&](std::uint64_t start_a, std::uint64_t start_b) {
      return std::max(start_a, start_b) <
             std::min(start_a + volume_.members[a].length, start_b + volume_.members[b].length);
    };
    const StorageFacts& one = facts(a);
    const StorageFacts& other = facts(b);
    if (one.location.same_medium(other.location)) {
      return meet(one.location.offset, other.location.offset);
    }
    // Without multipath, each path to a namespace is a device of its own.
    return one.kind == SegmentKind::block && !ids_[a].empty() && ids_[a] == ids_[b] &&
           meet(one.base, other.base);
  }

  const Descriptor& volume_;
  const Members& members_;
  const Action& action_;
  std::vector<std::string> ids_;
};

}  // namespace

Members open_members(const Descriptor& volume, const std::filesystem::path& folder, Mode mode,
                     const OpenOptions& options, const Action& action) {
  Members members;
  for (const MemberEntry& entry : volume.members) {
    try {
      members.push_back(open_storage(name_of(entry, folder), mode, options));
    } catch (const Error& error) {
      action.refuse(error.code(),
                    fmt::format("{}: {}", label(volume, members.size()), error.what()),
                    error.system_errno());
    }
  }
  return members;
}

void check_members(const Descriptor& volume, const Members& members, const Action& action) {
  const Checker checker(volume, members, action);
  // A swap also makes lengths wrong, so each kind of fault is looked for in all members in turn.
  for (const auto check :
       {&Checker::check_listed_once, &Checker::check_identity, &Checker::check_shape}) {
    for (std::size_t index = 0; index < members.size(); ++index) (checker.*check)(index);
  }
}

std::string identity_of(const Storage& member) {
  const StorageFacts& facts = member.facts();
  struct statx status {};
  const Action action(facts.name, "find its identity");
  action.check(::statx(std::max(facts.direct_fd, facts.buffered_fd), "", AT_EMPTY_PATH,
                       STATX_INO | STATX_BTIME, &status));
  if (facts.kind == SegmentKind::block) {
    return stable_id(makedev(status.stx_rdev_major, status.stx_rdev_minor));
  }
  // An inode's number goes to the next file once it is free, so the time of birth counts too.
  std::string id = fmt::format("file:{}", status.stx_ino);
  if ((status.stx_mask & STATX_BTIME) != 0) {
    id += fmt::format("@{}.{:09}", status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
  }
  return id;
}

}  // namespace headrace::detail
