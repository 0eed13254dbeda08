#include <fmt/core.h>

#include <array>
#include <climits>
#include <functional>
#include <future>

#include "base/align.hpp"
#include "base/typed_json.hpp"
#include "segment/layout.hpp"
#include "segment/volume/members.hpp"

namespace headrace::detail {
namespace {

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

Descriptor read_descriptor(const Opening& opening) {
  const Action& action = opening.action;
  opening.locate();
  try {
    return Descriptor::parse(read_typed_file(opening.parsed.path),
                             opening.parsed.host.empty() ? host_name() : opening.parsed.host);
  } catch (const Error& error) {
    action.refuse(error.code(), error.what(), error.system_errno());
  }
}

Layout layout_of(const Descriptor& volume) {
  std::vector<std::uint64_t> lengths;
  lengths.reserve(volume.members.size());
  for (const MemberEntry& member : volume.members) lengths.push_back(member.length);
  return {lengths, volume.stripe};
}

class VolumeStorage final : public Storage {
 public:
  VolumeStorage(const Opening& opening, const Descriptor& volume, Members members)
      : layout_(layout_of(volume)), members_(std::move(members)) {
    facts_.name = opening.name;
    facts_.kind = SegmentKind::volume;
    facts_.writable = opening.writable();
    for (const auto& member : members_) {
      const StorageFacts& its = member->facts();
      facts_.alignment = std::max(facts_.alignment, its.alignment);
      facts_.memory_alignment = std::max(facts_.memory_alignment, its.memory_alignment);
      facts_.write_unit = std::max(facts_.write_unit, its.write_unit);
    }
  }

  const StorageFacts& facts() const override { return facts_; }
  std::uint64_t size() const override { return layout_.size(); }
  const Layout* layout() const override { return &layout_; }
  std::shared_ptr<Storage> member(std::size_t index) const override { return members_[index]; }
  PageCache* page_cache() override { return nullptr; }

  void resize(std::uint64_t /*size*/) override {
    Action(facts_.name, "resize").refuse(Code::unsupported, "its descriptor fixes a volume's size");
  }

  void discard(std::uint64_t offset, std::uint64_t length) override {
    layout_.visit_members(offset, length, [&](std::size_t index) {
      const Share& share = layout_.shares()[index];
      const StorageFacts& member = members_[index]->facts();
      const std::uint64_t edges = share.before(offset) | share.before(offset + length);
      if (member.kind != SegmentKind::block || is_aligned(edges, member.write_unit)) return;
      Action(facts_.name, "discard")
          .refuse(Code::unsupported,
                  fmt::format("its member {} begins or ends within a sector; write zeros instead",
                              member.name));
    });
    on_all_members([&](Storage& member, const Share& share) {
      const std::uint64_t begin = share.before(offset);
      const std::uint64_t end = share.before(offset + length);
      if (begin < end) member.discard(begin, end - begin);
    });
  }

  void flush() override {
    on_all_members([](Storage& member, const Share& /*share*/) { member.flush(); });
  }

  void describe(SegmentInfo& info) const override {
    info.stripe = layout_.stripe();
    info.direct_io = true;
    for (const SegmentInfo& member : info.members) {
      info.direct_io &= member.direct_io;
      info.discard_zeroes &= member.discard_zeroes;
      for (const auto list : {&SegmentInfo::users, &SegmentInfo::signatures}) {
        for (const std::string& item : member.*list)
          (info.*list).push_back(member.name + ": " + item);
      }
    }
  }

 private:
  /// Side by side, because each may wait for a drive. All are done, even if one throws.
  void on_all_members(const std::function<void(Storage&, const Share&)>& work) const {
    const auto on = [&](std::size_t index) { work(*members_[index], layout_.shares()[index]); };
    std::vector<std::future<void>> others;
    for (std::size_t index = 1; index < members_.size(); ++index) {
      others.push_back(std::async(std::launch::async | std::launch::deferred, on, index));
    }
    on(0);
    for (std::future<void>& other : others) other.get();
  }

  Layout layout_;
  Members members_;
  StorageFacts facts_;
};

}  // namespace

std::unique_ptr<Storage> open_volume(const Opening& opening) {
  if (opening.mode == Mode::create) {
    opening.action.refuse(Code::invalid_argument,
                          "mode w is for files; make it with `headrace volume create`, and use r+");
  }
  const Descriptor volume = read_descriptor(opening);
  const auto open_checked = [&](Mode mode) {
    Members members = open_members(volume, std::filesystem::path(opening.parsed.path).parent_path(),
                                   mode, opening.options, opening.action);
    check_members(volume, members, opening.action);
    return members;
  };
  // First with no claim: a device that is not ours is then never claimed, and one that is listed
  // twice is called that, and not busy.
  if (opening.writable()) open_checked(Mode::read);
  return std::make_unique<VolumeStorage>(opening, volume, open_checked(opening.mode));
}

}  // namespace headrace::detail
