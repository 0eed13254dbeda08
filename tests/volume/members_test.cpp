#include <fcntl.h>

#include <array>

#include "support/volume.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;

class CreatedVolume : public ::testing::Test {
 protected:
  Bytes read(const std::string& name) const {
    const Segment volume = engine.open(name);
    Bytes bytes(volume.size());
    volume.read(bytes.data(), bytes.size(), 0).wait();
    return bytes;
  }

  const RandomFile a{2 * kPage + 10, 1};
  const RandomFile b{3 * kPage, 2};
  const TempDir folder;
  const std::string path = folder / "v.json";
  const Engine engine;
};

Bytes joined(std::initializer_list<std::span<const std::byte>> parts) {
  Bytes all;
  for (const auto part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

TEST_F(CreatedVolume, JoinsAllOfEachMember) {
  const std::string name = create_volume(path, {fs::relative(a.path), "file://" + b.path});
  EXPECT_EQ(name, "volume://" + path);
  EXPECT_TRUE(same_bytes(read(name), joined({a.contents, b.contents})));
}

TEST_F(CreatedVolume, StripesAsMuchAsTheSmallestHas) {
  EXPECT_TRUE(
      same_bytes(read(create_volume(path, {a.path, b.path}, {.stripe = kPage})),
                 joined({a.at(0, kPage), b.at(0, kPage), a.at(kPage, kPage), b.at(kPage, kPage)})));
}

TEST_F(CreatedVolume, ARefusalLeavesNoDescriptorAndHarmsNoMember) {
  const auto create = [&](const std::vector<std::string>& members, std::uint64_t stripe = 0) {
    return [=, this] { create_volume(path, members, {.stripe = stripe}); };
  };
  const RandomFile empty(0);
  fs::create_hard_link(a.path, a.folder / "link");
  EXPECT_THAT(create({}), Fails(Code::invalid_argument, "from 1 to 256"));
  EXPECT_THAT(create({a.path, a.folder / "link"}), Fails(Code::invalid_argument, "listed twice"));
  EXPECT_THAT(create({a.path, empty.path}), Fails(Code::out_of_range, empty.path));
  EXPECT_THAT(create({a.path, b.path}, 3 * kPage), Fails(Code::out_of_range, a.path));
  EXPECT_THAT(create({a.path, b.path}, 1000), Fails(Code::misaligned, "1000"));
  EXPECT_THAT(create({a.path, "volume:///v.json"}),
              Fails(Code::invalid_argument, "another volume"));
  EXPECT_THAT(create({folder / "missing"}), Fails(Code::not_found, "missing"));
  EXPECT_TRUE(fs::is_empty(folder.path()));

  EXPECT_THAT(
      [&] {
        create_volume(a.path, {a.path, b.path}, {.overwrite = true});
      },
      Fails(Code::invalid_argument, "one of the members"));
  EXPECT_TRUE(same_bytes(read_file(a.path), a.contents));
}

TEST_F(CreatedVolume, ADescriptorIsReplacedOnlyWithOverwrite) {
  const std::string name = create_volume(path, {a.path});
  EXPECT_THAT([&] { create_volume(path, {b.path}); }, Fails(Code::has_data));
  EXPECT_TRUE(same_bytes(read(name), a.contents));
  EXPECT_TRUE(same_bytes(read(create_volume(path, {b.path}, {.overwrite = true})), b.contents));
}

TEST_F(CreatedVolume, SwappedFilesAreRefusedUntilTheyAreBack) {
  const std::string name = create_volume(path, {a.path, b.path});
  const auto swap = [&] {
    ASSERT_EQ(::renameat2(AT_FDCWD, a.path.c_str(), AT_FDCWD, b.path.c_str(), RENAME_EXCHANGE), 0);
  };
  swap();
  EXPECT_THAT([&] { engine.open(name); },
              Fails(Code::invalid_argument, a.path + ", has been swapped"));
  EXPECT_THAT([&] { engine.open(name); }, Fails(Code::invalid_argument, "which is now " + b.path));
  swap();
  EXPECT_TRUE(same_bytes(read(name), joined({a.contents, b.contents})));
}

/// Two devices, which the descriptor names through links.
class DeviceVolume : public CreatedVolume {
 protected:
  void SetUp() override {
    if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
    link(0, disks[0].emplace(LoopOptions{.size = kMiB}));
    link(1, disks[1].emplace(LoopOptions{.size = kMiB, .sector_size = 4096}));
    name = create_volume(path, {"block://" + folder / "0", "block://" + folder / "1"},
                         {.stripe = kPage});
  }

  void link(int number, const LoopDevice& disk) const {
    fs::remove(folder / std::to_string(number));
    fs::create_symlink(disk.path(), folder / std::to_string(number));
  }

  std::array<std::optional<LoopDevice>, 2> disks;
  std::string name;
};

TEST_F(DeviceVolume, SwappedDevicesAreRefused) {
  link(0, *disks[1]);
  link(1, *disks[0]);
  EXPECT_THAT([&] { engine.open(name, Mode::read_write, {.overwrite = true}); },
              Fails(Code::invalid_argument, "has been swapped"));
}

TEST_F(DeviceVolume, OneDeviceUnderTwoNamesIsListedTwiceAndNotBusy) {
  link(1, *disks[0]);
  EXPECT_THAT([&] { engine.open(name, Mode::read_write); },
              Fails(Code::invalid_argument, "listed twice"));
}

TEST_F(DeviceVolume, MembersAreClaimedWhileItIsOpenAndNoneAfterARefusal) {
  const auto open = [&](const std::string& what) { return engine.open(what, Mode::read_write); };
  const Segment volume = open(name);
  EXPECT_THAT([&] { open(disks[1]->name()); }, Fails(Code::busy));
  volume.close();
  const Segment second = open(disks[1]->name());
  EXPECT_THAT([&] { open(name); }, Fails(Code::busy, "member 2"));
  EXPECT_EQ(open(disks[0]->name()).size(), kMiB);
}

TEST_F(DeviceVolume, AMemberWithASignatureNeedsOverwrite) {
  ASSERT_EQ(std::system(("mkfs.ext2 -q " + disks[1]->path()).c_str()), 0);
  EXPECT_THAT([&] { engine.open(name, Mode::read_write); }, Fails(Code::has_data, "member 2"));
  EXPECT_THAT(engine.open(name).info().signatures,
              ::testing::ElementsAre(::testing::HasSubstr("ext2")));
  engine.open(name, Mode::read_write, {.overwrite = true})
      .write(a.contents.data(), kPage, kPage)
      .wait();
  EXPECT_TRUE(same_bytes(std::span<const std::byte>(read_file(disks[1]->image())).first(kPage),
                         a.at(0, kPage)));
}

}  // namespace
}  // namespace headrace::test
