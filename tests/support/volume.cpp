#include "support/volume.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace headrace::test {
namespace {

constexpr std::uint64_t kSpareBytes = 8 * kKiB;

}  // namespace

void write_text(const std::filesystem::path& path, std::string_view text) {
  write_file(path, std::as_bytes(std::span(text)));
}

TestVolume::TestVolume(std::vector<TestMember> members, std::uint64_t stripe)
    : members_(std::move(members)), stripe_(stripe) {
  std::vector<std::string> items;
  for (const TestMember& member : members_) {
    const std::uint64_t capacity = member.length / kSpareBytes * kSpareBytes + 2 * kSpareBytes;
    std::string name = folder_ / fmt::format("member{}", images_.size());
    if (member.sector_bytes == 0) {
      write_file(images_.emplace_back(name), Bytes(capacity));
    } else {
      if (const auto why = LoopDevice::unavailable()) throw Error(Code::unsupported, *why);
      const LoopDevice& device = *devices_.emplace_back(std::make_unique<LoopDevice>(
          LoopOptions{.size = capacity, .sector_size = member.sector_bytes}));
      images_.push_back(device.image());
      name = device.name();
    }
    items.push_back(fmt::format(R"({{"segment": "{}", "length": {}}})", name, member.length));
  }
  write_text(folder_ / "volume.json",
             fmt::format(R"({{"stripe": {}, "members": [{}]}})", stripe, fmt::join(items, ", ")));
}

template <class Visit>
void TestVolume::visit_runs(const Visit& visit) const {
  std::uint64_t place = 0;
  for (std::uint64_t offset = 0; offset < members_[0].length;
       offset += stripe_ != 0 ? stripe_ : members_[0].length) {
    for (std::size_t member = 0; member < members_.size(); ++member) {
      const std::uint64_t length = stripe_ != 0 ? stripe_ : members_[member].length;
      visit(member, offset, place, length);
      place += length;
    }
  }
}

void TestVolume::store(std::span<const std::byte> contents) const {
  visit_runs([&](std::size_t member, std::uint64_t offset, std::uint64_t place,
                 std::uint64_t length) {
    const detail::UniqueFd image(::open(images_[member].c_str(), O_WRONLY | O_CLOEXEC));
    EXPECT_EQ(::pwrite(image.get(), &contents[place], length, static_cast<off_t>(offset)), length);
  });
  drop_from_cache(images_[0]);
}

Bytes TestVolume::load() const {
  std::vector<Bytes> images;
  std::uint64_t size = 0;
  for (const TestMember& member : members_) {
    const Bytes& image = images.emplace_back(read_file(images_[images.size()]));
    const auto spare = std::span(image).subspan(member.length);
    EXPECT_TRUE(headrace::testing::same_bytes(spare, Bytes(spare.size()))) << "past a member's end";
    size += member.length;
  }
  Bytes bytes(size);
  visit_runs(
      [&](std::size_t member, std::uint64_t offset, std::uint64_t place, std::uint64_t length) {
        std::memcpy(&bytes[place], &images[member][offset], length);
      });
  return bytes;
}

MediumFactory volume_medium(std::uint64_t stripe) {
  return [=](std::span<const std::byte> contents) {
    const std::uint64_t quarter = contents.size() / 4;
    const auto volume = std::make_shared<TestVolume>(
        stripe != 0 ? std::vector<TestMember>{{quarter}, {quarter, 512}, {quarter}, {quarter, 4096}}
                    : std::vector<TestMember>{{quarter + 77},
                                              {quarter - 78, 4096},
                                              {1},
                                              {quarter, 512},
                                              {quarter}},
        stripe);
    volume->store(contents);
    return headrace::testing::Medium{volume->name(), {}, [volume] { return volume->load(); }};
  };
}

}  // namespace headrace::test
