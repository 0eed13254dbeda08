#include "segment/volume/descriptor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/typed_json.hpp"
#include "headrace/segment_info.hpp"

namespace headrace::detail {
namespace {

constexpr std::uint64_t kVersion = 1;
constexpr std::uint64_t kMaxVolumeBytes = std::numeric_limits<std::int64_t>::max();

bool same_but_for_case(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

const std::vector<TypedValue>& member_list(const TypedValue& list) {
  const std::size_t count = list.as_list().size();
  if (count == 0 || count > kMaxMembers) {
    list.refuse(fmt::format("a volume has from 1 to {} members, not {}", kMaxMembers, count));
  }
  return list.children;
}

MemberEntry read_member(const TypedValue& name, const TypedValue& length) {
  try {
    if (SegmentName::parse(name.as_text()).kind == SegmentKind::volume) {
      throw Error(Code::invalid_argument, "a member is a file or a device, not another volume");
    }
  } catch (const Error& error) {
    if (name.kind != TypedValue::Kind::text) throw;
    name.refuse(error.what(), error.code());
  }
  if (length.as_size() == 0) length.refuse(fmt::format("the length of {} is 0", name.text));
  return {.segment = name.text, .length = length.as_size(), .line = name.line};
}

Descriptor read_ours(const TypedValue& root) {
  if (const TypedValue* version = root.find("version");
      version != nullptr && version->text != std::to_string(kVersion)) {
    version->refuse(fmt::format("this release reads only \"version\": {}", kVersion),
                    Code::unsupported);
  }
  // A misspelt "stripe" would otherwise give a joined volume, with every byte in the wrong place.
  root.allow_only({"version", "stripe", "members"});
  Descriptor volume;
  if (const TypedValue* stripe = root.find("stripe")) volume.stripe = stripe->as_size();
  for (const TypedValue& item : member_list(root.at("members"))) {
    item.allow_only({"segment", "length", "id"});
    const TypedValue& length = item.at("length");
    MemberEntry& member = volume.members.emplace_back(read_member(item.at("segment"), length));
    if (const TypedValue* id = item.find("id")) member.id = id->as_text();
    if (volume.stripe != 0 &&
        (member.length != volume.members[0].length || member.length % volume.stripe != 0)) {
      length.refuse(
          fmt::format("{} has the length {}; striped members all have the same, and it "
                      "is a multiple of the stripe, {}",
                      member.segment, member.length, volume.stripe));
    }
  }
  return volume;
}

const TypedValue& path_for_host(const TypedValue& paths, std::string_view host) {
  if (const TypedValue* exact = paths.find(host)) return *exact;
  std::vector<std::string_view> hosts;
  std::vector<const TypedValue*> matches;
  for (const TypedValue& path : paths.children) {
    hosts.emplace_back(path.key);
    if (same_but_for_case(path.key, host)) matches.push_back(&path);
  }
  if (matches.size() == 1) return *matches[0];
  paths.refuse(fmt::format("\"local_path_map\" has no path for the host \"{}\", only for [{}]; add "
                           "one, or end the volume's name with ?host=NAME",
                           host, fmt::join(hosts, ", ")),
               Code::not_found);
}

Descriptor read_mooncake(const TypedValue& root, std::string_view host) {
  if (const TypedValue* protocol = root.find("protocol");
      protocol != nullptr && !same_but_for_case(protocol->as_text(), "nvmeof")) {
    protocol->refuse(fmt::format(R"(the protocol is "{}", not "nvmeof")", protocol->text),
                     Code::unsupported);
  }
  for (const char* ours : {"stripe", "members"}) {
    if (const TypedValue* value = root.find(ours)) {
      value->refuse(fmt::format(R"("{}" does not go with Mooncake's "buffers")", ours));
    }
  }
  Descriptor volume;
  for (const TypedValue& buffer : member_list(root.at("buffers"))) {
    const TypedValue& path = path_for_host(buffer.at("local_path_map"), host);
    volume.members.push_back(read_member(path, buffer.at("length")));
    volume.members.back().either_kind = true;
  }
  return volume;
}

}  // namespace

Descriptor Descriptor::parse(const std::string& text, std::string_view host) {
  const TypedValue root = TypedValue::parse(text);
  const bool mooncake = root.find("buffers") != nullptr || root.find("protocol") != nullptr;
  Descriptor volume = mooncake ? read_mooncake(root, host) : read_ours(root);
  std::uint64_t room = kMaxVolumeBytes;
  for (const MemberEntry& member : volume.members) {
    if (member.length > room) {
      TypedValue{.line = member.line}.refuse(
          fmt::format("with {}, the lengths add up to 8 EiB or more", member.segment),
          Code::out_of_range);
    }
    room -= member.length;
  }
  return volume;
}

std::string Descriptor::text() const {
  nlohmann::ordered_json root{{"version", kVersion}};
  if (stripe != 0) root["stripe"] = stripe;
  for (const MemberEntry& member : members) {
    nlohmann::ordered_json item{{"segment", member.segment}, {"length", member.length}};
    if (!member.id.empty()) item["id"] = member.id;
    root["members"].push_back(std::move(item));
  }
  try {
    return root.dump(2) + '\n';
  } catch (const nlohmann::json::type_error&) {
    throw Error(Code::invalid_argument,
                "a member's name is not UTF-8, which JSON cannot hold; name a link to it instead");
  }
}

}  // namespace headrace::detail
