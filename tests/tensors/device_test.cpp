#include "fixture.hpp"
#include "support/loop_device.hpp"
#include "support/volume.hpp"

namespace headrace::test {
namespace {

/// The parameter is the sector size.
class OnDevice : public TensorsTest, public ::testing::WithParamInterface<std::uint32_t> {
 protected:
  void SetUp() override {
    if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
    disk.emplace(LoopOptions{.sector_size = GetParam()});
    name = disk->name();
  }

  std::optional<LoopDevice> disk;
  std::string name;
};

INSTANTIATE_TEST_SUITE_P(, OnDevice, ::testing::Values(512, 4096),
                         ::testing::PrintToStringParamName());

TEST_P(OnDevice, EachSaveReplacesTheLastWithNoConsentNeeded) {
  EXPECT_THAT(opening(name), Fails(Code::corrupt, "nothing was saved"));
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    Model model = small_model(seed);
    for (std::uint64_t i = 0; i < seed % 3 * 100; ++i) model.add(std::to_string(i), Dtype::u8, {i});
    if (seed % 2 == 0) {
      save(engine, name, model.tensors);
    } else {
      save_in_background(engine, name, model.tensors).get();
    }
    EXPECT_TRUE(load(name) == model.contents) << seed;
  }
}

TEST_P(OnDevice, ARangeHoldsTheBytesOfTheFileAndNothingAroundItChanges) {
  const Model model = small_model(1);
  save(engine, path, model.tensors);
  save(engine, name + "?offset=1MiB&size=2MiB", model.tensors);
  Bytes expected(16 * kMiB);
  std::ranges::copy(read_file(path), expected.begin() + kMiB);
  EXPECT_TRUE(same_bytes(read_file(disk->image()), expected));
}

TEST_P(OnDevice, AStripedVolumeTakesTheBytesOfTheFile) {
  const TestVolume volume({{kMiB, GetParam()}, {kMiB, 0}}, 64 * kKiB);
  save(engine, volume.name(), small_model(1).tensors);
  const Model model = small_model(2);
  save(engine, volume.name(), model.tensors);
  EXPECT_TRUE(load(volume.name()) == model.contents);
  save(engine, path, model.tensors);
  const Bytes file = read_file(path);
  EXPECT_TRUE(same_bytes(std::span<const std::byte>(volume.load()).first(file.size()), file));
}

TEST_P(OnDevice, TheFirstSectorIsVoidedFirstAndWrittenLast) {
  save(engine, name, small_model(1).tensors);
  const Model model = small_model(2);
  const std::size_t before = faults->seen().size();
  faults->hold({kMiB, 1});
  std::future<void> pending = save_in_background(engine, name, model.tensors);
  EXPECT_TRUE(faults->await_held());
  EXPECT_TRUE(all_zero(std::span<const std::byte>(read_file(disk->image())).first(GetParam())));
  faults->release();
  pending.get();

  const auto seen = faults->seen();
  for (const auto& slice : {seen.at(before), seen.back()}) {
    EXPECT_EQ(slice.op, Op::write);
    EXPECT_EQ(slice.extent.offset, 0U);
    EXPECT_EQ(slice.extent.length, GetParam());
  }
  EXPECT_TRUE(load(name) == model.contents);
}

TEST_P(OnDevice, AFailedSaveLeavesNoCheckpointRatherThanAMix) {
  save(engine, name, small_model(1).tensors);
  const Model model = small_model(2);
  faults->fail(EIO, {kMiB, 1});
  EXPECT_THAT([&] { save(engine, name, model.tensors); }, Fails(Code::io, name));
  faults->heal();
  EXPECT_THAT(opening(name), Fails(Code::corrupt, "did not finish"));
  save(engine, name, model.tensors);
  EXPECT_TRUE(load(name) == model.contents);
}

TEST_P(OnDevice, OneThatDoesNotFitLeavesTheOldCheckpoint) {
  const Model old = small_model(1);
  save(engine, name, old.tensors);
  Model large;
  large.add("a", Dtype::u8, {16 * kMiB});
  EXPECT_THAT([&] { save(engine, name, large.tensors); }, Fails(Code::no_space, name));
  EXPECT_TRUE(load(name) == old.contents);
  EXPECT_THAT(opening(name + "?size=1MiB"), Fails(Code::corrupt, "truncated"));
}

TEST_P(OnDevice, ASignatureGuardsItUntilOverwriteIsGiven) {
  const LoopDevice partitioned({.sector_size = GetParam(), .partitions = {4 * kMiB}});
  const Bytes before = read_file(partitioned.image());
  const Model model = small_model(1);
  EXPECT_THAT([&] { save(engine, partitioned.name(), model.tensors); },
              Fails(Code::has_data, "partition table"));
  EXPECT_TRUE(same_bytes(read_file(partitioned.image()), before));
  save(engine, partitioned.name(), model.tensors, {.overwrite = true});
  save(engine, partitioned.name(), model.tensors);
  EXPECT_TRUE(load(partitioned.name()) == model.contents);
}

}  // namespace
}  // namespace headrace::test
