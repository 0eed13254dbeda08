// The logic that all direct-storage libraries share, against a fake one.

#include <cstring>

#include "routing/fake_vendor.hpp"
#include "support/loop_device.hpp"
#include "support/media.hpp"
#include "support/volume.hpp"
#include "support/workbench.hpp"
#include "transport/cufile/path_probe.hpp"
#include "transport/direct_storage/direct_storage_transport.hpp"

namespace headrace::testing {
namespace {

Subject on_fake(const std::string& name, test::MediumFactory medium) {
  const auto vendor = std::make_shared<std::shared_ptr<test::FakeVendor>>();
  const auto make_transport = [vendor] {
    return detail::make_direct_storage_transport(*vendor = std::make_shared<test::FakeVendor>());
  };
  const auto make_memory = [vendor](std::size_t size) {
    const std::shared_ptr<test::FakeVendor> taken = std::move(*vendor);
    const test::FakeMemory memory = taken->allocate(size);
    return Memory{
        memory.data,
        [memory](std::span<const std::byte> from) {
          std::memcpy(memory.shadow.data(), from.data(), from.size());
        },
        [memory, size] { return Bytes(memory.shadow.data(), memory.shadow.data() + size); },
        taken->gpu};
  };
  return {name, make_transport, std::move(medium), make_memory};
}

INSTANTIATE_TEST_SUITE_P(
    FakeVendor, TransferConformance,
    ::testing::Values(on_fake("partly_cached",
                              test::file_medium(Cache::automatic, test::FileState::partly_cached)),
                      on_fake("joined", test::volume_medium(0)),
                      on_fake("partition_512", test::device_medium(512, test::Part::partition))),
    SubjectName());
INSTANTIATE_TEST_SUITE_P(FakeVendor, ChannelConformance,
                         ::testing::Values(on_fake("bypass", test::file_medium(Cache::bypass))),
                         SubjectName());

}  // namespace
}  // namespace headrace::testing

namespace headrace::test {
namespace {

using ::testing::HasSubstr;

class DirectStorage : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kSize = 2 * kMiB;

  void open(const std::vector<std::string>& transports = {}, Cache cache = Cache::bypass) {
    segment.reset();
    engine.emplace(
        EngineOptions{.transports = transports,
                      .extra_transports = {detail::make_direct_storage_transport(vendor)},
                      .extra_platforms = {vendor->gpu}});
    segment = engine->open(file.path, Mode::read_write, {.cache = cache});
  }

  /// Reads the start of the file into fresh memory, and gives the transport.
  std::string_view read(std::uint64_t length, const BatchOptions& options = {}) const {
    std::ranges::fill(memory.shadow, std::byte{0});
    const Result result = segment->read(memory.data, length, 0, options).result(0);
    EXPECT_EQ(outcome(result), "ok");
    EXPECT_TRUE(same_bytes(memory.shadow.first(length), file.at(0, length)));
    return result.transport;
  }

  RouteChoice verdict(std::uint64_t length = kSize) const {
    return engine->explain(Read(*segment, memory.data, length, 0)).route.at(0);
  }

  const RandomFile file{kSize};
  const std::shared_ptr<FakeVendor> vendor = std::make_shared<FakeVendor>();
  const FakeMemory memory = vendor->allocate(kSize);
  std::optional<Engine> engine;
  std::optional<Segment> segment;
};

TEST_F(DirectStorage, ByDefaultADirectPathGetsOnlyLargeUncachedRequests) {
  open({}, Cache::automatic);
  const Buffer host(kSize);
  EXPECT_NE(segment->read(host.data(), kSize, 0).result(0).transport, "fakeds");
  EXPECT_NE(read(kMiB - kPage), "fakeds");
  EXPECT_EQ(vendor->starts, 0) << "the library was loaded for nothing";

  EXPECT_EQ(read(kMiB), "fakeds");
  EXPECT_EQ(vendor->bytes_in_place, kMiB);
  EXPECT_EQ(verdict().mode, "direct");
  EXPECT_FALSE(engine->explain(Read(*segment, memory.data, kSize, 0)).staged);
  EXPECT_THAT(verdict(kPage).passed_over_because, HasSubstr("under 1 MiB leaves it out"));

  read_file(file.path);
  open({}, Cache::automatic);
  if (!segment->info().cached_bytes) GTEST_SKIP() << "the kernel does not say what is cached";
  read(kSize);
  EXPECT_EQ(vendor->bytes_in_place, kMiB);
}

TEST_F(DirectStorage, CompatibilityModeIsUsedOnlyWhereItIsNamed) {
  vendor->mode = DirectMode::compatibility;
  open();
  EXPECT_NE(read(kSize), "fakeds");
  EXPECT_EQ(verdict().mode, "compatibility");
  EXPECT_THAT(verdict().passed_over_because, HasSubstr("only where it is named"));
  EXPECT_THAT(engine->metrics().prometheus(),
              HasSubstr(R"(transport="fakeds",op="read",mode="compatibility"} 1)"));

  read_file(file.path);
  open({"fakeds"}, Cache::automatic);
  EXPECT_EQ(read(kSize), "fakeds");
  EXPECT_EQ(vendor->bytes_in_place, kSize);
}

TEST_F(DirectStorage, TheLibraryIsNotLoadedWhereTheKernelHasNoDirectPathUntilSomebodyAsks) {
  vendor->kernel_lacks_path = true;
  vendor->mode = DirectMode::compatibility;
  open();
  EXPECT_NE(read(kSize), "fakeds");
  EXPECT_EQ(vendor->starts, 0);
  EXPECT_EQ(segment->info().route.at(0).mode, "unprobed");
  EXPECT_EQ(verdict().mode, "compatibility");
  EXPECT_EQ(segment->info().route.at(0).mode, "compatibility");
}

TEST_F(DirectStorage, ARefusedFileTakesAnotherRouteOrSaysWhyThereIsNone) {
  vendor->mode = DirectMode::refused;
  open({"fakeds", "posix"});
  EXPECT_EQ(read(kSize), "posix");
  EXPECT_EQ(verdict().mode, "refused");
  EXPECT_EQ(verdict().passed_over_because, "no such file system");
  EXPECT_THAT([&] { open({"fakeds"}); }, Fails(Code::unsupported, "fakeds: no such file system"));
}

TEST_F(DirectStorage, ARangeThatItsPaddingWouldLeaveTakesAnotherRoute) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk;
  open({"fakeds", "posix"});
  EXPECT_EQ(engine->open(disk.name() + "?offset=4k&size=8k").info().transport, "fakeds");
  for (const char* range : {"?offset=512&size=8k", "?size=8704"}) {
    EXPECT_THAT(engine->open(disk.name() + range).info().route.at(0).passed_over_because,
                HasSubstr("units of 4096 bytes"));
  }
}

TEST_F(DirectStorage, AFailureInPlaceIsStagedThroughTheNextTransport) {
  vendor->fails = true;
  open({"fakeds", "posix"});
  EXPECT_EQ(read(kSize - 1), "posix");
  open({"fakeds"});
  EXPECT_THAT([&] { segment->read(memory.data, kSize, 0).wait(); },
              Fails(Code::io, "the fake library failed"));
}

TEST_F(DirectStorage, AChecksumIsTakenOnTheWayThroughHostMemory) {
  open();
  EXPECT_EQ(segment->read(memory.data, kSize, 0, {.checksum = true}).result(0).crc32c,
            reference_crc32c(file.contents));
  EXPECT_TRUE(same_bytes(memory.shadow, file.contents));
}

TEST_F(DirectStorage, SmallPiecesGoInReusedBatchesOrAloneIfThoseAreRefused) {
  open({"fakeds"});
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> places;
  for (std::uint64_t at = 0; at < kSize; at += kPage) {
    offsets.push_back(at);
    places.push_back(kSize - kPage - at);
  }
  for (const bool refused : {false, true}) {
    vendor->refuses_batches = refused;
    std::ranges::fill(memory.shadow, std::byte{0});
    segment->readv(memory.data, kSize, {offsets, {&kPage, 1}, places}).wait();
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      ASSERT_TRUE(same_bytes(memory.shadow.subspan(places[i], kPage), file.at(offsets[i], kPage)));
    }
    if (refused) continue;
    EXPECT_GT(vendor->entries_batched, 400);
    EXPECT_LE(vendor->batches_made, 3);
  }
}

TEST_F(DirectStorage, BuffersAndFilesAreRegisteredOnlyWhileTheyAreInUse) {
  open();
  Registration first_half = engine->register_memory(memory.data, kMiB);
  const Registration overlapping = engine->register_memory(memory.data + kPage, kMiB);
  EXPECT_EQ(vendor->starts, 0);
  read(kMiB);
  read(kSize);
  first_half.reset();
  read(kMiB);
  EXPECT_EQ(vendor->bytes_registered, kMiB + kSize);

  vendor->refuses_buffers = true;
  const Registration refused = engine->register_memory(memory.data, kSize);
  EXPECT_EQ(read(kSize), "fakeds");
  EXPECT_GT(vendor->files, 0);
  segment->close();
  EXPECT_EQ(vendor->files, 0);
}

TEST(CufileStatistics, TellTheThreeWaysApartInBothLayoutsAndNothingFromAnother) {
  using namespace detail::cufile;
  // From cufile.h: where the second GPU's total of reads is. The three ways follow it.
  for (const auto& [version, total_at] :
       {std::pair{1150, 1032 + 248 + 48}, {1190, 1144 + 248 + 48}}) {
    for (const auto& [way, mode] : {std::pair{1, DirectMode::direct},
                                    {2, DirectMode::direct},
                                    {3, DirectMode::compatibility}}) {
      Statistics after{};
      after.at(total_at / 8) = after.at(total_at / 8 + way) = 1;
      EXPECT_EQ(path_between({}, count_reads(after, version)).value_or(DirectPath{}).mode, mode);
      EXPECT_FALSE(path_between({}, count_reads(after, 1150 + 1190 - version)));
    }
  }
}

}  // namespace
}  // namespace headrace::test
