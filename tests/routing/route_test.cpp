

#include "support/fake_accelerator.hpp"
#include "support/loop_device.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

using ::testing::HasSubstr;

std::uint64_t fallbacks_of(const Engine& engine) {
  std::uint64_t sum = 0;
  for (const Series& series : engine.metrics().series) sum += series.fallbacks;
  return sum;
}

TEST(Rules, OneBatchTakesTheRouteOfEachRequestsSizeAndMemory) {
  const auto gpu = std::make_shared<FakeAccelerator>();
  const Workbench bench(
      kMiB,
      {.extra_platforms = {gpu},
       .routes = {
           {.memory = "fake", .transports = {"posix"}},
           {.min_size = kPage + 1, .max_size = 2 * kPage, .transports = {"posix", "faulty"}}}});
  const Buffer host(kMiB);
  const std::vector<std::uint64_t> lengths{kPage, kPage + 1, 2 * kPage, 2 * kPage + 1, 1};
  const std::vector<std::uint64_t> offsets{0, 4 * kPage, 8 * kPage, 12 * kPage, 16 * kPage};
  const std::vector<Result> results =
      bench.segment.readv(host.data(), kMiB, {offsets, lengths, offsets}).results();
  for (std::size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(results[i].transport, i == 1 || i == 2 ? "posix" : "faulty") << i;
    EXPECT_TRUE(same_bytes(bytes_of(host).subspan(offsets[i], lengths[i]),
                           bench.file.at(offsets[i], lengths[i])));
  }
  EXPECT_EQ(bench.faults->seen().size(), 3);

  const FakeMemory memory = gpu->allocate(kPage);
  EXPECT_EQ(bench.segment.read(memory.data, kPage, 0).result(0).transport, "posix");
  EXPECT_TRUE(same_bytes(memory.shadow, bench.file.at(0, kPage)));
}

TEST(Rules, AKindOfSegmentHasItsOwnRoute) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const Workbench bench(kMiB,
                        {.routes = {{.segment = SegmentKind::block, .transports = {"posix"}}}});
  const LoopDevice disk;
  EXPECT_EQ(bench.engine.open(disk.name()).info().transport, "posix");
  EXPECT_EQ(bench.segment.info().transport, "faulty");
}

TEST(Rules, OneThatNoTransportCanServeRefusesOnlyItsOwnRequests) {
  const RandomFile file(2 * kPage);
  const Engine engine({.routes = {{.min_size = 2 * kPage, .transports = {"aio"}}}});
  const Segment segment = engine.open(file.path, Mode::read, {.cache = Cache::use});
  const Buffer memory(2 * kPage);
  EXPECT_THAT([&] { segment.read(memory.data(), 2 * kPage, 0).wait(); },
              Fails(Code::unsupported, "by rule 1 of the routes; aio: "));
  segment.read(memory.data(), kPage, 0).wait();
  EXPECT_TRUE(same_bytes(bytes_of(memory).first(kPage), file.at(0, kPage)));
}

TEST(Rules, ABadOneIsRefusedWithItsNumber) {
  const auto with = [](const RouteRule& rule) {
    return [rule] {
      Engine({.transports = {"posix"}, .routes = {{.transports = {"posix"}}, rule}});
    };
  };
  EXPECT_THAT(with({}),
              Fails(Code::invalid_argument, "rule 2 of the routes: it names no transport"));
  EXPECT_THAT(with({.transports = {"aio"}}),
              Fails(Code::invalid_argument, "no transport \"aio\": use posix"));
  EXPECT_THAT(with({.memory = "gpu", .transports = {"posix"}}),
              Fails(Code::invalid_argument, "\"gpu\""));
  EXPECT_THAT(with({.min_size = 2, .max_size = 1, .transports = {"posix"}}),
              Fails(Code::invalid_argument, "min_size"));
}

TEST(Explain, GivesTheRouteAndWhyTheOthersLostAndMovesNothing) {
  const Workbench bench(kMiB, {.routes = {{.max_size = kPage, .transports = {"posix", "faulty"}}}});
  const Buffer memory(kMiB);
  const Explanation small = bench.engine.explain(Write(bench.segment, memory.data() + 1, kPage, 0));
  EXPECT_EQ(small.transport, "posix");
  EXPECT_EQ(small.rule, "rule 1 of the routes");
  EXPECT_TRUE(small.staged);
  EXPECT_EQ(small.route.at(0).passed_over_because, "posix is preferred");
  EXPECT_EQ(small.route.at(1).passed_over_because, "rule 1 of the routes leaves it out");

  const Explanation large = bench.engine.explain(Read(bench.segment, memory.data(), kMiB, 0));
  EXPECT_EQ(large.transport, "faulty");
  EXPECT_EQ(large.memory, "host");
  EXPECT_FALSE(large.staged);
  EXPECT_THAT([&] { bench.engine.explain(Read(bench.segment, memory.data(), kMiB, 1)); },
              Fails(Code::out_of_range));
  bench.segment.close();
  EXPECT_TRUE(all_zero(bytes_of(memory)));
  EXPECT_TRUE(same_bytes(read_file(bench.file.path), bench.file.contents));
  EXPECT_TRUE(bench.engine.metrics().series.empty());
}

/// "faulty", with "posix" behind it.
struct Fallible : Workbench {
  explicit Fallible(std::uint64_t size = kMiB)
      : Workbench(size, {.routes = {{.transports = {"faulty", "posix"}}}}) {}
};

TEST(Failover, EveryByteArrivesThroughTheNextTransportWithItsChecksum) {
  for (const Op op : {Op::read, Op::write}) {
    const Fallible bench(16 * kMiB);
    bench.faults->fail(EOPNOTSUPP, {3 * kMiB, kPage});
    const Buffer memory = random_buffer(16 * kMiB - 3, 5);
    const Result result =
        bench.engine.submit({{op, true, &bench.segment, memory.data(), memory.size(), 1}})
            .result(0);
    EXPECT_EQ(outcome(result), "ok");
    EXPECT_EQ(result.transport, "posix");
    EXPECT_EQ(result.crc32c, reference_crc32c(bytes_of(memory)));
    const Bytes stored = read_file(bench.file.path);
    EXPECT_TRUE(same_bytes(std::span(stored).subspan(1, memory.size()), bytes_of(memory)));
    EXPECT_EQ(fallbacks_of(bench.engine), 1);
  }
}

TEST(Failover, ItWaitsUntilTheFirstTransportHasLetGo) {
  const Fallible bench;
  const Buffer memory(kPage);
  bench.faults->hold();
  bench.faults->fail(ENOSYS);
  const Batch batch = bench.segment.read(memory.data(), kPage, 0);
  EXPECT_TRUE(bench.faults->await_held());
  EXPECT_FALSE(batch.done_within(kMoment));
  EXPECT_TRUE(all_zero(bytes_of(memory)));
  bench.faults->release();
  batch.wait();
  EXPECT_TRUE(same_bytes(bytes_of(memory), bench.file.at(0, kPage)));
}

TEST(Failover, TheBadRouteRestsAndIsTriedAgainLater) {
  const Fallible bench;
  const Buffer memory(kPage);
  const Read request(bench.segment, memory.data(), kPage, 0);
  const auto served_by = [&] { return bench.engine.submit({request}).result(0).transport; };
  bench.faults->fail(ENOMEM);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(served_by(), "posix");
  bench.faults->heal();
  const std::string verdict = bench.engine.explain(request).route.at(0).passed_over_because;
  if (std::chrono::steady_clock::now() - start < 500ms) {
    EXPECT_THAT(verdict, HasSubstr("it rests for"));
  }
  EXPECT_TRUE(eventually([&] { return served_by() == "faulty"; }));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 500ms);
  EXPECT_EQ(bench.faults->seen().size(), 2);
}

TEST(Failover, AnErrorOfTheMediumOrOfTheLastTransportIsReported) {
  const Buffer memory(kPage);
  const Fallible bench;
  bench.faults->fail(EIO);
  EXPECT_THAT([&] { bench.segment.read(memory.data(), kPage, 0).wait(); }, Fails(Code::io));
  EXPECT_EQ(fallbacks_of(bench.engine), 0);

  const Workbench alone(kMiB, {.routes = {{.transports = {"faulty"}}}});
  alone.faults->fail(ENOSYS);
  EXPECT_THAT([&] { alone.segment.read(memory.data(), kPage, 0).wait(); },
              Fails(Code::unsupported));
  alone.faults->heal();
  alone.segment.read(memory.data(), kPage, 0).wait();
  EXPECT_TRUE(same_bytes(bytes_of(memory), alone.file.at(0, kPage)));
}

TEST(Failover, UnalignedNeighboursOnADeviceAllSurviveIt) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk({.size = kMiB, .sector_size = 4096});
  const Fallible bench;
  const Segment device = bench.engine.open(disk.name(), Mode::read_write);
  const Buffer memory = random_buffer(64'000, 1);
  bench.faults->fail(EINVAL, {8 * kPage, kPage});
  std::vector<Batch> batches;
  for (std::uint64_t at = 0; at < memory.size(); at += 1000)
    batches.push_back(device.write(memory.data() + at, 1000, at));
  for (const Batch& batch : batches) batch.wait();
  const Bytes stored = read_file(disk.image());
  EXPECT_TRUE(same_bytes(std::span(stored).first(memory.size()), bytes_of(memory)));
  EXPECT_GT(fallbacks_of(bench.engine), 0);
}

}  // namespace
}  // namespace headrace::test
