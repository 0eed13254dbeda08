#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/typed_json.hpp"
#include "headrace/replacement.hpp"
#include "headrace/volume.hpp"
#include "segment/volume/members.hpp"

namespace headrace {
namespace {

namespace fs = std::filesystem;
using namespace detail;

Descriptor list_members(const std::vector<std::string>& names, const Action& action) {
  if (names.empty() || names.size() > kMaxMembers) {
    action.refuse(Code::invalid_argument, fmt::format("a volume has from 1 to {} members, not {}",
                                                      kMaxMembers, names.size()));
  }
  Descriptor volume;
  for (const std::string& name : names) {
    const SegmentName parsed = SegmentName::parse(name);
    if (parsed.kind == SegmentKind::volume) {
      action.refuse(Code::invalid_argument,
                    name + ": a member is a file or a device, not another volume");
    }
    volume.members.push_back({parsed.path == name ? fs::absolute(name).string() : name});
  }
  return volume;
}

void measure(Descriptor& volume, const Members& members, const Action& action) {
  const std::uint64_t least = std::max<std::uint64_t>(volume.stripe, 1);
  std::uint64_t shortest = std::numeric_limits<std::uint64_t>::max();
  for (std::size_t index = 0; index < members.size(); ++index) {
    MemberEntry& entry = volume.members[index];
    entry.id = identity_of(*members[index]);
    entry.length = members[index]->size();
    if (entry.length < least) {
      action.refuse(Code::out_of_range,
                    fmt::format("{} holds {} bytes, and a member needs at least {}; grow it first",
                                entry.segment, entry.length, least));
    }
    shortest = std::min(shortest, entry.length);
  }
  if (volume.stripe == 0) return;
  for (MemberEntry& entry : volume.members) entry.length = shortest - shortest % volume.stripe;
}

void refuse_data_as_destination(const Destination& destination, const Members& members,
                                const Action& action) {
  if (!destination.existing) return;
  if (static_cast<std::uint64_t>(destination.existing->st_size) > kMaxTypedBytes) {
    action.refuse(Code::has_data, "it is too large to be an old one; name the descriptor first");
  }
  const Location place{destination.existing->st_dev, destination.existing->st_ino};
  for (const auto& member : members) {
    if (!member->facts().location.same_medium(place)) continue;
    action.refuse(Code::invalid_argument, "it is one of the members; name the descriptor first");
  }
}

}  // namespace

std::string create_volume(const fs::path& descriptor, const std::vector<std::string>& members,
                          const VolumeOptions& options) {
  const std::string verb = "write a volume's descriptor";
  const Action action(descriptor.string(), verb);
  const Destination destination = Destination::inspect(descriptor, verb);
  const std::string path = fs::absolute(descriptor);
  if (path.find('?') != std::string::npos) {
    action.refuse(Code::invalid_argument, "volume:// cannot name a path that has a '?'");
  }

  Descriptor volume = list_members(members, action);
  volume.stripe = options.stripe;
  const Members opened = open_members(volume, {}, Mode::read, {}, action);
  measure(volume, opened, action);
  check_members(volume, opened, action);
  refuse_data_as_destination(destination, opened, action);

  const std::string text = volume.text();
  Replacement replacement(destination, options.overwrite, DEFFILEMODE);
  for (std::string_view left = text; !left.empty();) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(::write(replacement.file().fd(), left.data(), left.size()));
    action.check(written);
    left.remove_prefix(written);
  }
  replacement.commit();
  return "volume://" + path;
}

}  // namespace headrace
