// Engines, segments, memory and utilities.

#include <map>

#include "capi/fixture.hpp"
#include "support/loop_device.hpp"

namespace headrace::test {
namespace {

TEST_F(CApi, AFileIsMadeWrittenResizedAndDescribedWithTheOptionsGiven) {
  const std::array transports = {"posix", "aio"};
  hr_engine_options options{};
  options.transports = transports.data();
  options.transport_count = transports.size();
  options.staging_bytes = 4 * kMiB;
  options.threads = 2;
  hr_engine* engine = nullptr;
  ASSERT_TRUE(ok(hr_engine_create(&options, &engine)));
  const std::string path = bench_.file.folder / "new.bin";
  hr_open_options create{};
  create.size = kPage;
  create.cache = "use";
  hr_segment* file = nullptr;
  ASSERT_TRUE(ok(hr_open(engine, path.c_str(), "w", &create, &file)));

  EXPECT_TRUE(ok(hr_resize(file, kMiB)));
  ASSERT_TRUE(ok(hr_write(file, bench_.file.contents.data(), kMiB, 0, nullptr, &batch_)));
  EXPECT_TRUE(ok(hr_flush(file)));
  EXPECT_TRUE(same_bytes(read_file(path), bench_.file.contents));
  EXPECT_STREQ(result().transport, "posix");
  EXPECT_STREQ(result().buffering, "requested");
  std::uint64_t size = 0;
  EXPECT_TRUE(ok(hr_segment_size(file, &size)));
  EXPECT_EQ(size, kMiB);

  const hr_info* info = nullptr;
  ASSERT_TRUE(ok(hr_segment_info(file, &info)));
  hr_close(file);
  hr_engine_destroy(engine);
  EXPECT_EQ(info->name, path);
  EXPECT_STREQ(info->kind, "file");
  EXPECT_EQ(info->size, kMiB);
  EXPECT_FALSE(info->direct_io);
  EXPECT_STREQ(info->transport, "posix");
  ASSERT_GE(info->route_count, 2);
  EXPECT_STREQ(info->route[0].passed_over_because, "");
  EXPECT_STREQ(info->route[1].transport, "aio");
  EXPECT_STRNE(info->route[1].passed_over_because, "");
  hr_info_destroy(info);
}

TEST_F(CApi, AFileWithDataIsEmptiedOnlyWithASizeAndOverwrite) {
  const char* path = bench_.file.path.c_str();
  hr_segment* file = segment_;
  EXPECT_TRUE(failed(hr_open(engine_, path, "w", nullptr, &file), HR_INVALID_ARGUMENT, "size"));
  EXPECT_EQ(file, nullptr);
  hr_open_options options{};
  EXPECT_TRUE(failed(hr_open(engine_, path, "w", &options, &file), HR_HAS_DATA, path));
  EXPECT_TRUE(same_bytes(read_file(path), bench_.file.contents));

  options.size = kPage;
  options.overwrite = true;
  EXPECT_TRUE(ok(hr_open(engine_, path, "w", &options, &file)));
  EXPECT_TRUE(same_bytes(read_file(path), Bytes(kPage)));
  hr_close(file);
}

TEST_F(CApi, ADeviceShowsItsAlignmentSignaturesAndUsers) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk({.sector_size = 4096, .partitions = {kMiB}});
  hr_open_options strict{};
  strict.strict_alignment = true;
  hr_segment* whole = nullptr;
  hr_segment* part = nullptr;
  ASSERT_TRUE(ok(hr_open(engine_, disk.name().c_str(), "r", nullptr, &whole)));
  ASSERT_TRUE(ok(hr_open(engine_, disk.name(1).c_str(), "r+", &strict, &part)));

  std::uint32_t alignment = 0;
  EXPECT_TRUE(ok(hr_segment_alignment(part, &alignment)));
  EXPECT_EQ(alignment, 4096);
  EXPECT_TRUE(
      failed(hr_read(part, memory_.data(), 512, 0, nullptr, &batch_), HR_MISALIGNED, "512"));
  for (hr_segment* other : {part, segment_}) {
    bool overlaps = other != part;
    EXPECT_TRUE(ok(hr_segment_overlaps(whole, other, &overlaps)));
    EXPECT_EQ(overlaps, other == part);
  }

  const hr_info* info = nullptr;
  ASSERT_TRUE(ok(hr_segment_info(whole, &info)));
  EXPECT_STREQ(info->kind, "block");
  EXPECT_EQ(info->alignment, 4096);
  EXPECT_EQ(info->cached_bytes, -1);
  ASSERT_EQ(info->signatures.count, 1);
  EXPECT_STREQ(info->signatures.items[0], "MBR (dos) partition table");
  ASSERT_EQ(info->users.count, 1);
  EXPECT_THAT(info->users.items[0], ::testing::HasSubstr("open for writing in this process"));
  hr_info_destroy(info);
  hr_close(part);
  hr_close(whole);
}

TEST_F(CApi, ADiscardedRangeReadsAsZeros) {
  EXPECT_TRUE(ok(hr_discard(segment_, 100, 3 * kPage)));
  EXPECT_TRUE(failed(hr_discard(segment_, kPage, kMiB), HR_OUT_OF_RANGE, "discard"));
  Bytes expected = bench_.file.contents;
  std::memset(&expected[100], 0, 3 * kPage);
  EXPECT_TRUE(same_bytes(read_file(bench_.file.path), expected));
}

TEST(CInfo, HasTheDrivesIdentityAsCppDoes) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk;
  const Engine engine;
  hr_segment device{engine.open(disk.name())};
  const SegmentInfo expected = device.segment.info();
  const hr_info* info = nullptr;
  ASSERT_TRUE(ok(hr_segment_info(&device, &info)));
  EXPECT_EQ(info->model, expected.model);
  EXPECT_EQ(info->serial, expected.serial);
  EXPECT_EQ(info->stable_id, expected.stable_id);
  EXPECT_EQ(info->nvme_transport, expected.nvme_transport);
  EXPECT_EQ(info->nvme_subsystem, expected.nvme_subsystem);
  EXPECT_EQ(info->nvme_paths.count + info->holders.count, 0);
  EXPECT_EQ(info->numa_node, -1);
  EXPECT_EQ(info->discard_zeroes, expected.discard_zeroes);
  hr_info_destroy(info);
}

TEST_F(CApi, AVolumeIsMadeReadAndDescribed) {
  const RandomFile second(kMiB, 2);
  const std::array members = {bench_.file.path.c_str(), second.path.c_str()};
  const std::string path = second.folder / "volume.json";
  hr_volume_options options{kMiB / 2, false};
  ASSERT_TRUE(ok(hr_volume_create(path.c_str(), members.data(), 2, nullptr)));
  EXPECT_TRUE(
      failed(hr_volume_create(path.c_str(), members.data(), 2, &options), HR_HAS_DATA, path));
  options.overwrite = true;
  ASSERT_TRUE(ok(hr_volume_create(path.c_str(), members.data(), 2, &options)));

  hr_segment* volume = nullptr;
  ASSERT_TRUE(ok(hr_open(engine_, ("volume://" + path).c_str(), "r", nullptr, &volume)));
  ASSERT_TRUE(ok(hr_read(volume, memory_.data(), kMiB, 0, nullptr, &batch_)));
  EXPECT_TRUE(ok(finish()));
  EXPECT_TRUE(same_bytes(bytes_of(memory_).first(kMiB / 2), bench_.file.at(0, kMiB / 2)));
  EXPECT_TRUE(same_bytes(bytes_of(memory_).last(kMiB / 2), second.at(0, kMiB / 2)));

  const hr_info* info = nullptr;
  ASSERT_TRUE(ok(hr_segment_info(volume, &info)));
  hr_close(volume);
  EXPECT_STREQ(info->kind, "volume");
  EXPECT_EQ(info->stripe, kMiB / 2);
  ASSERT_EQ(info->member_count, 2);
  EXPECT_THAT(info->members[1].name, ::testing::EndsWith(second.path));
  EXPECT_EQ(info->members[1].size, kMiB);
  hr_info_destroy(info);
}

TEST_F(CApi, HandlesOutliveTheirEngine) {
  hr_registration* registration = nullptr;
  ASSERT_TRUE(ok(hr_register(engine_, memory_.data(), kMiB, &registration)));
  ASSERT_TRUE(ok(hr_read(segment_, memory_.data(), kMiB, 0, nullptr, &batch_)));
  hr_engine_destroy(std::exchange(engine_, nullptr));
  EXPECT_TRUE(done());
  EXPECT_TRUE(all_was_read());
  EXPECT_TRUE(failed(hr_flush(segment_), HR_INVALID_ARGUMENT, "closed"));
  hr_unregister(registration);
}

TEST_F(CApi, ABufferIsAlignedAndCopiedWithinItsBounds) {
  hr_buffer* buffer = nullptr;
  EXPECT_TRUE(failed(hr_buffer_create(kPage, "moon", &buffer), HR_INVALID_ARGUMENT, "moon"));
  ASSERT_TRUE(ok(hr_buffer_create(kPage, "host", &buffer)));
  void* data = nullptr;
  EXPECT_TRUE(ok(hr_buffer_data(buffer, &data)));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(data) % kPage, 0);

  EXPECT_TRUE(ok(hr_buffer_store(buffer, 10, "hello", 6)));
  EXPECT_STREQ(static_cast<const char*>(data) + 10, "hello");
  std::array<char, 5> text{};
  EXPECT_TRUE(ok(hr_buffer_load(buffer, 11, text.data(), text.size())));
  EXPECT_STREQ(text.data(), "ello");
  EXPECT_TRUE(failed(hr_buffer_store(buffer, kPage, "x", 1), HR_OUT_OF_RANGE, "do not fit"));
  hr_buffer_destroy(buffer);
}

TEST(CUtilities, AgreeWithTheirOriginals) {
  EXPECT_EQ(hr_version(), version());
  std::uint64_t bytes = 0;
  EXPECT_TRUE(ok(hr_parse_size("1.5 KiB", &bytes)));
  EXPECT_EQ(bytes, 1536);
  std::uint32_t crc = 0;
  EXPECT_TRUE(ok(hr_crc32c("1234", 4, &crc)));
  EXPECT_TRUE(ok(hr_crc32c("56789", 5, &crc)));
  EXPECT_EQ(crc, 0xe3069283);

  using Verdicts = std::map<std::string, bool>;
  Verdicts seen;
  const auto note = [](const hr_diagnosis* found, void* verdicts) {
    (*static_cast<Verdicts*>(verdicts))[std::string(found->kind) + found->name] = found->usable;
  };
  EXPECT_TRUE(ok(hr_diagnose(note, &seen)));
  Verdicts expected;
  for (const Diagnosis& found : diagnose()) expected[found.kind + found.name] = found.usable;
  EXPECT_EQ(seen, expected);
}

}  // namespace
}  // namespace headrace::test
