#include <fcntl.h>
#include <sys/mount.h>

#include <algorithm>

#include "copy_fixture.hpp"
#include "support/loop_device.hpp"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;

/// `image` with `bytes` laid over it at `offset`.
Bytes overlaid(Bytes image, std::span<const std::byte> bytes, std::uint64_t offset) {
  std::memcpy(&image[offset], bytes.data(), bytes.size());
  return image;
}

/// The parameter is the sector size.
class CopyWithDevice : public CopyFixture, public ::testing::WithParamInterface<std::uint32_t> {
 protected:
  void SetUp() override {
    if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
    disk.emplace(LoopOptions{.size = 4 * kMiB, .sector_size = GetParam(), .partitions = {kMiB}});
    const Bytes filling = random_bytes(3 * kMiB, 3);
    const detail::UniqueFd device(::open(disk->path().c_str(), O_WRONLY | O_SYNC | O_CLOEXEC));
    ASSERT_EQ(::pwrite(device.get(), filling.data(), filling.size(), kMiB), std::ssize(filling));
    before = read_file(disk->image());
  }

  bool holds(const Bytes& image) const { return same_bytes(read_file(disk->image()), image); }

  std::optional<LoopDevice> disk;
  Bytes before;
};

INSTANTIATE_TEST_SUITE_P(, CopyWithDevice, ::testing::Values(512, 4096),
                         ::testing::PrintToStringParamName());

TEST_P(CopyWithDevice, BytesPastTheSourcesLengthAreUntouched) {
  ASSERT_TRUE(succeeded(copy({source, disk->name(1), "--verify"})));
  const Bytes expected = overlaid(before, data, disk->start(1));
  EXPECT_TRUE(holds(expected));
  write_file(source, {});
  ASSERT_TRUE(succeeded(copy({source, disk->name(1), "--verify"})));
  EXPECT_TRUE(holds(expected));
}

TEST_P(CopyWithDevice, AnImageOfADeviceIsExactAndPrivate) {
  ASSERT_TRUE(succeeded(copy({disk->name(), target, "--verify"})));
  EXPECT_TRUE(same_bytes(read_file(target), before));
  EXPECT_EQ(fs::status(target).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_P(CopyWithDevice, ASignatureNeedsOverwriteAndNothingOverridesBusy) {
  EXPECT_TRUE(failed(copy({source, disk->name()}), "has_data", "partition table"));
  {
    const detail::UniqueFd claim(::open(disk->path(1).c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
    ASSERT_TRUE(claim);
    EXPECT_TRUE(failed(copy({source, disk->name(), "--overwrite"}), "busy", disk->name()));
  }
  EXPECT_TRUE(holds(before));
  ASSERT_TRUE(succeeded(copy({source, disk->name(), "--overwrite"})));
  EXPECT_TRUE(holds(overlaid(before, data, 0)));
}

TEST_P(CopyWithDevice, ATooLargeSourceOrAPlainPathIsRefusedBeforeAnyWrite) {
  EXPECT_TRUE(
      failed(copy({source, disk->path(), "--overwrite"}), "invalid_argument", disk->name()));
  fs::resize_file(source, kMiB + 1);
  EXPECT_TRUE(failed(copy({source, disk->name(1), "--overwrite"}), "no_space", "1048577"));
  EXPECT_TRUE(holds(before));
}

TEST_P(CopyWithDevice, OverlapIsRefusedUnderAnyName) {
  const std::string whole = disk->name();
  const std::vector<std::pair<std::string, std::string>> pairs{
      {whole, whole},         {whole + "?offset=2M&size=1M", whole + "?offset=2560k"},
      {disk->name(1), whole}, {whole + "?offset=1536k&size=1M", disk->name(1)},
      {disk->image(), whole}, {whole, disk->image()}};
  for (const auto& [from, to] : pairs) {
    EXPECT_TRUE(failed(copy({from, to, "--overwrite"}), "invalid_argument", "overlaps"));
  }
  EXPECT_TRUE(holds(before));
}

TEST_P(CopyWithDevice, DisjointRangesOfOneDeviceWork) {
  ASSERT_TRUE(
      succeeded(copy({disk->name(1), disk->name() + "?offset=2M", "--verify", "--overwrite"})));
  EXPECT_TRUE(holds(overlaid(before, std::span(before).subspan(kMiB, kMiB), 2 * kMiB)));
}

class CopyToSmallFileSystem : public CopyFixture {
 protected:
  void SetUp() override {
    if (::mount("small", dir.path().c_str(), "tmpfs", 0, "size=256k") != 0) {
      GTEST_SKIP() << "this user cannot mount a file system";
    }
  }

  void TearDown() override { ::umount2(dir.path().c_str(), MNT_DETACH); }
};

TEST_F(CopyToSmallFileSystem, NoSpaceLeavesTheOldFileAndNoLitter) {
  write_file(target, old_data);
  for (const bool like_nfs : {false, true}) {
    EXPECT_TRUE(failed(copy({source, target, "--overwrite"}, {.like_nfs = like_nfs}), "no_space",
                       target + ": "));
    EXPECT_EQ(read_file(target), old_data);
    EXPECT_THAT(names_in(dir.path()), ::testing::ElementsAre("target"));
  }
  fs::resize_file(source, 200'000);
  ASSERT_TRUE(succeeded(copy({source, target, "--overwrite", "--verify"})));
  EXPECT_EQ(read_file(target), read_file(source));
}

}  // namespace
}  // namespace headrace::test
