// Routes, the page cache, and transfers of unusual shapes.

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

#include "runtime/process.hpp"
#include "support/loop_device.hpp"
#include "support/mapping.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

using detail::UniqueFd;

/// Counted without Headrace. `mincore` is truthful to a file's owner.
std::size_t cached_pages(const RandomFile& file) {
  const UniqueFd fd(::open(file.path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::size_t size = file.contents.size();
  void* const mapped = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, fd.get(), 0);
  std::vector<unsigned char> pages((size + kPage - 1) / kPage);
  EXPECT_EQ(::mincore(mapped, size, pages.data()), 0);
  ::munmap(mapped, size);
  return std::count_if(pages.begin(), pages.end(), [](unsigned char page) { return page & 1; });
}

/// Reads all of the file, and gives the result.
Result read_all(const Segment& segment, const RandomFile& file, std::size_t misalignment = 0) {
  const std::size_t size = file.contents.size();
  const Buffer memory(size + misalignment);
  Result result = segment.read(memory.data() + misalignment, size, 0).result(0);
  EXPECT_EQ(result.bytes, size);
  EXPECT_TRUE(same_bytes(bytes_of(memory).subspan(misalignment), file.contents));
  return result;
}

TEST(Cache, AColdFileStaysUncached) {
  const Engine engine;
  for (const Cache cache : {Cache::bypass, Cache::automatic}) {
    const RandomFile file(kMiB + 10'000);
    const Segment segment = engine.open(file.path, Mode::read_write, {.cache = cache});
    if (cache == Cache::automatic && !segment.info().cached_bytes) {
      GTEST_SKIP() << "this kernel does not say what is cached";
    }
    for (const std::size_t misalignment : {0, 1, 64}) {
      EXPECT_EQ(read_all(segment, file, misalignment).buffering, Buffering::none);
    }
    EXPECT_EQ(segment.write(file.contents.data(), kMiB, 0).result(0).buffering, Buffering::none);
    EXPECT_EQ(cached_pages(file), 0U);
  }
}

TEST(Cache, AutoReadsOnlyWhatIsNotCachedFromTheDevice) {
  const Workbench bench(8 * kMiB);
  const Segment segment = bench.engine.open(bench.file.path);
  if (!segment.info().cached_bytes) GTEST_SKIP() << "this kernel does not say what is cached";
  const UniqueFd fd(::open(bench.file.path.c_str(), O_RDONLY | O_CLOEXEC));
  ::posix_fadvise(fd.get(), 0, 0, POSIX_FADV_RANDOM);
  Bytes half(4 * kMiB);
  ASSERT_EQ(::read(fd.get(), half.data(), half.size()), half.size());

  EXPECT_EQ(read_all(segment, bench.file).buffering, Buffering::cached);
  std::uint64_t from_device = 0;
  for (const auto& slice : bench.faults->seen()) from_device += slice.extent.length;
  EXPECT_EQ(from_device, 4 * kMiB);
  EXPECT_EQ(cached_pages(bench.file), 4 * kMiB / kPage);
  EXPECT_EQ(read_all(bench.segment, bench.file).buffering, Buffering::none);
}

TEST(Cache, TheResultSaysWhyItWasUsed) {
  const Engine engine;
  const RandomFile file(10'000);
  EXPECT_EQ(read_all(engine.open(file.path, Mode::read, {.cache = Cache::use}), file).buffering,
            Buffering::requested);
  EXPECT_EQ(cached_pages(file), 3U);

  const Segment direct = engine.open(file.path, Mode::read_write, {.cache = Cache::bypass});
  EXPECT_EQ(direct.write(file.contents.data(), 10'000, 0).result(0).buffering,
            Buffering::partial_page);
  EXPECT_TRUE(same_bytes(read_file(file.path), file.contents));

  const RandomFile in_memory(10'000, 1, "/dev/shm");
  const Segment tmpfs = engine.open(in_memory.path, Mode::read, {.cache = Cache::bypass});
  EXPECT_EQ(read_all(tmpfs, in_memory).buffering, Buffering::no_direct_io);
}

TEST(Route, OneBatchSpansSegmentsAndTransports) {
  if (const auto obstacle = builtin_transport("aio")->probe()) GTEST_SKIP() << obstacle->reason;
  const Engine engine({.transports = {"aio", "posix"}});
  const RandomFile first(kMiB, 1);
  const RandomFile second(kMiB, 2);
  const Segment direct = engine.open(first.path, Mode::read_write, {.cache = Cache::bypass});
  const Segment buffered = engine.open(second.path, Mode::read_write, {.cache = Cache::use});
  const auto route = buffered.info().route;
  ASSERT_EQ(route.size(), 2U);
  EXPECT_NE(route[0].passed_over_because, "");
  EXPECT_EQ(route[1].passed_over_because, "");

  constexpr std::uint64_t kHalf = kMiB / 2;
  const Buffer memory(kMiB);
  const Buffer source = random_buffer(kHalf, 3);
  const Batch batch = engine.submit(
      {Read(direct, memory.data(), kHalf, 0), Read(buffered, memory.data() + kHalf, kHalf, kHalf),
       Write(direct, source.data(), kHalf, kHalf), Write(buffered, source.data(), kHalf, 0)});
  batch.wait();
  for (std::size_t i = 0; i < 4; ++i) {
    EXPECT_EQ(batch.result(i).transport, i % 2 == 0 ? "aio" : "posix");
  }
  EXPECT_TRUE(same_bytes(bytes_of(memory).first(kHalf), first.at(0, kHalf)));
  EXPECT_TRUE(same_bytes(bytes_of(memory).last(kHalf), second.at(kHalf, kHalf)));
  const Bytes first_now = read_file(first.path);
  const Bytes second_now = read_file(second.path);
  EXPECT_TRUE(same_bytes(std::span(first_now).last(kHalf), bytes_of(source)));
  EXPECT_TRUE(same_bytes(std::span(second_now).first(kHalf), bytes_of(source)));

  const Engine narrow({.transports = {"aio"}});
  EXPECT_THAT([&] { narrow.open(second.path, Mode::read, {.cache = Cache::use}); },
              Fails(Code::unsupported, "aio"));
}

TEST(Route, EnginesOnOneThreadAndSegmentsThatReuseADescriptorKeepTheirOwnFiles) {
  const std::array files = {RandomFile(kMiB, 1), RandomFile(kMiB, 2), RandomFile(kMiB, 3)};
  const std::array<Engine, 2> engines{Engine(), Engine()};
  for (std::size_t i = 0; i < 12; ++i) {
    const RandomFile& file = files[i % 3];
    const Segment segment = engines[i % 2].open(file.path, Mode::read, {.cache = Cache::bypass});
    for (const std::uint64_t count : {1, 128}) {
      const SpacedPages pages(segment, Op::read, count);
      engines[i % 2].submit(pages.requests).wait();
      EXPECT_TRUE(pages.match(file.contents));
    }
  }
}

TEST(Resize, GrowsWithZerosAndMovesTheLimitOfRequests) {
  const Workbench bench(10'000);
  const Buffer memory = random_buffer(kMiB, 2);
  bench.segment.resize(kMiB);
  EXPECT_EQ(bench.segment.size(), kMiB);
  bench.segment.read(memory.data(), kMiB, 0).wait();
  EXPECT_TRUE(same_bytes(bytes_of(memory).first(10'000), bench.file.contents));
  EXPECT_TRUE(all_zero(bytes_of(memory).subspan(10'000)));
  bench.segment.resize(100);
  EXPECT_THAT([&] { (void)bench.segment.write(memory.data(), 101, 0); }, Fails(Code::out_of_range));
  EXPECT_TRUE(same_bytes(read_file(bench.file.path), bench.file.at(0, 100)));
}

/// Threads write interleaved runs of `source`, each in batches of its own.
void write_interleaved(const std::vector<const Segment*>& handles, const Bytes& source) {
  constexpr std::size_t kThreads = 4;
  constexpr std::size_t kRun = 100;
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      std::vector<Batch> batches;
      for (std::size_t at = i * kRun; at < source.size(); at += kThreads * kRun) {
        batches.push_back(handles[i % handles.size()]->write(&source[at], kRun, at));
      }
      for (const Batch& batch : batches) batch.wait();
    });
  }
}

TEST(Neighbours, InOnePageOfAFileAllSurviveAcrossEngines) {
  const Workbench bench(20'000);
  const Engine other;
  const Segment twin = other.open(bench.file.path, Mode::read_write);
  const Bytes source = random_bytes(20'000, 2);
  write_interleaved({&bench.segment, &twin}, source);
  EXPECT_TRUE(same_bytes(read_file(bench.file.path), source));
}

// The edges go through the page cache and the middles past it. A file system with large folios
// keeps many pages as one, so an edge can share a dirty folio with a middle.
TEST(Neighbours, UnalignedWritesToACachedFileLeaveNoStalePagesAndFlushCleanly) {
  constexpr std::uint64_t kRun = 100'000;
  const RandomFile file(20 * kRun);
  const Engine engine;
  const Segment segment = engine.open(file.path, Mode::read_write);
  for (std::uint64_t round = 0; round < 10; ++round) {
    const Buffer source = random_buffer(file.contents.size(), 2 + round);
    write_file(file.path, file.contents);
    std::vector<Batch> batches;
    for (std::uint64_t at = 0; at < source.size(); at += kRun) {
      batches.push_back(segment.write(source.data() + at, kRun, at));
    }
    for (const Batch& batch : batches) batch.wait();
    ASSERT_TRUE(same_bytes(read_file(file.path), bytes_of(source))) << "as cached";
    segment.flush();
    drop_from_cache(file.path);
    ASSERT_TRUE(same_bytes(read_file(file.path), bytes_of(source))) << "as stored";
  }
}

TEST(Neighbours, InOneSectorOfADeviceAllSurvive) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  for (const std::uint32_t sector_bytes : {512, 4096}) {
    const LoopDevice disk({.size = kMiB, .sector_size = sector_bytes});
    const Engine engine({.extra_transports = {std::make_shared<FaultyTransport>(
                             builtin_transport(), testing::Faults{.late_chance = 0.3})}});
    const Segment segment = engine.open(disk.name(), Mode::read_write);
    Bytes expected = random_bytes(20'000, 2);
    write_interleaved({&segment}, expected);
    expected.resize(kMiB);
    EXPECT_TRUE(same_bytes(read_file(disk.image()), expected));
  }
}

TEST(Transfer, OneReadOfMoreThan4GiBFillsEveryMark) {
  if (kThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer's shadow of the buffer is too large";
  constexpr std::uint64_t kSize = 4 * kGiB + kPage;
  constexpr std::uint64_t kTile = 4 * kMiB;
  const std::vector<std::uint64_t> marks = {0,           2 * kGiB - kPage, 2 * kGiB,
                                            2200 * kMiB, 4 * kGiB - kPage, 4 * kGiB};
  // All of the buffer but the marks is one small piece of memory, mapped again and again.
  const auto memory = map_pages(kSize + kTile);
  const UniqueFd tile(::memfd_create("tile", MFD_CLOEXEC));
  ASSERT_EQ(::ftruncate(tile.get(), kTile), 0);
  for (std::uint64_t at = 0; at < kSize; at += kTile)
    remap_pages(memory.get() + at, kTile, tile.get());
  std::memset(memory.get(), 0xff, kTile);

  const RandomFile file(0);
  const UniqueFd fd(::open(file.path.c_str(), O_WRONLY | O_CLOEXEC));
  for (const std::uint64_t at : marks) {
    remap_pages(memory.get() + at, kPage);
    ASSERT_EQ(::pwrite(fd.get(), random_bytes(kPage, at).data(), kPage, static_cast<off_t>(at)),
              kPage);
  }
  const Engine engine;
  const Segment segment = engine.open(file.path, Mode::read, {.cache = Cache::bypass});
  const Result result = segment.read(memory.get(), kSize, 0).result(0);
  EXPECT_EQ(outcome(result), "ok");
  EXPECT_EQ(result.bytes, kSize);
  for (const std::uint64_t at : marks) {
    EXPECT_TRUE(same_bytes({memory.get() + at, kPage}, random_bytes(kPage, at))) << at;
  }
  EXPECT_TRUE(all_zero({memory.get() + kTile, kTile}));
}

TEST(Registration, OnceItEndsNewMemoryAtTheSameAddressGetsTheData) {
  const Workbench bench;
  const auto memory = map_pages(kMiB);
  for (int round = 0; round < 4; ++round) {
    remap_pages(memory.get(), kMiB);
    const Registration registration =
        round == 1 ? nullptr : bench.engine.register_memory(memory.get(), kMiB);
    for (const std::uint64_t count : {1, 128}) {
      SpacedPages pages(bench.segment, Op::read, count);
      for (Request& request : pages.requests) request.memory = memory.get() + request.offset;
      std::memset(memory.get(), 0, kMiB);
      bench.engine.submit(pages.requests).wait();
      for (const Request& request : pages.requests) {
        ASSERT_TRUE(same_bytes({memory.get() + request.offset, kPage},
                               bench.file.at(request.offset, kPage)));
      }
    }
  }
}

TEST(Registration, MayOverlapAnotherAndOutliveItsEngine) {
  const Buffer memory(kMiB);
  Registration survivor;
  const Workbench bench;
  Registration first = bench.engine.register_memory(memory.data(), kMiB);
  survivor = bench.engine.register_memory(memory.data(), kMiB);
  const Registration inner = bench.engine.register_memory(memory.data() + 1, 10'000);
  first.reset();
  bench.segment.read(memory.data(), kMiB, 0).wait();
  EXPECT_TRUE(same_bytes(bytes_of(memory), bench.file.contents));
}

}  // namespace
}  // namespace headrace::test
