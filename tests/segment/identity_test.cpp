// Loop devices only. Drives are in tests/vm.

#include "segment/fixture.hpp"

namespace headrace::test {
namespace {

class Identity : public SegmentTest {
 protected:
  void SetUp() override {
    if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  }

  std::string id_of(const std::string& name) const { return engine_.open(name).info().stable_id; }
};

TEST_F(Identity, FollowsTheImageAndNotTheDevicesName) {
  const LoopDevice first;
  const LoopDevice again({.over = first.image()});
  const LoopDevice later({.over = first.image(), .offset = kMiB});
  EXPECT_EQ(id_of(first.name()), "loop:" + first.image() + "@0");
  EXPECT_EQ(id_of(again.name()), id_of(first.name()));
  EXPECT_EQ(id_of(later.name()), "loop:" + first.image() + "@1048576");
}

TEST_F(Identity, OfAPartitionIsItsDisksAndItsStart) {
  const LoopDevice disk({.sector_size = 4096, .partitions = {kMiB, kMiB}});
  EXPECT_EQ(id_of(disk.name(2)), id_of(disk.name()) + "/part@2097152");
  const LoopDevice stacked({.over = disk.path(2)});
  EXPECT_EQ(id_of(stacked.name()), "loop:" + id_of(disk.name(2)) + "@0");
}

TEST_F(Identity, IsPrintableWhateverThePathIs) {
  const std::string image = folder_ / "a\n\xff%b ";
  write_file(image, Bytes(kMiB));
  EXPECT_EQ(id_of(LoopDevice({.over = image}).name()), "loop:" + (folder_ / "a%0a%ff%25b @0"));
}

TEST_F(Identity, IsEmptyForAFileAndForADeletedImage) {
  const LoopDevice disk({.partitions = {kMiB}});
  EXPECT_EQ(id_of(disk.image()), "");
  std::filesystem::remove(disk.image());
  EXPECT_EQ(id_of(disk.name()), "");
  EXPECT_EQ(id_of(disk.name(1)), "");
}

}  // namespace
}  // namespace headrace::test
