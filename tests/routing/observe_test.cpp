#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <thread>

#include "support/fake_accelerator.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

using nlohmann::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::uint64_t count_from(const Histogram& histogram, double seconds) {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < Histogram::kBuckets; ++i)
    sum += Histogram::upper_seconds(i) > seconds ? histogram.counts[i] : 0;
  return sum;
}

TEST(Metrics, CountEachRequestAndByteByDirection) {
  const Workbench bench;
  const Buffer memory(kMiB);
  bench.engine.submit(SpacedPages(bench.segment, Op::read, 100).requests).wait();
  bench.segment.read(memory.data() + 1, 1000, 7).wait();
  bench.faults->fail(EIO);
  EXPECT_FALSE(bench.segment.read(memory.data(), kPage, 0).result(0).ok());
  bench.faults->heal();
  bench.segment.write(memory.data(), 2 * kPage + 10, 0).wait();
  bench.engine.close();

  const json series = json::parse(bench.engine.metrics().json())["series"];
  ASSERT_EQ(series.size(), 2);
  EXPECT_EQ(series[0]["segment"], bench.file.path);
  EXPECT_EQ(series[0]["transport"], "faulty");
  EXPECT_EQ(series[0]["requests"], 102);
  EXPECT_EQ(series[0]["failed_requests"], 1);
  EXPECT_EQ(series[0]["bytes"], 100 * kPage + 1000);
  EXPECT_EQ(series[0]["bounced_bytes"], 1000);
  EXPECT_EQ(series[1]["op"], "write");
  EXPECT_EQ(series[1]["bytes"], 2 * kPage + 10);
  EXPECT_EQ(series[1]["page_cache_bytes"], 10);
}

TEST(Metrics, TimeOnTheDeviceIsLatencyAndTimeBehindOthersIsQueueTimeToo) {
  const Workbench bench(8 * kMiB);
  const SpacedPages first(bench.segment, Op::read, 256);
  const SpacedPages second(bench.segment, Op::read, 100);
  bench.faults->hold();
  const Batch filling = bench.engine.submit(first.requests);
  EXPECT_TRUE(bench.faults->await_held(256));
  const Batch queued = bench.engine.submit(second.requests);
  std::this_thread::sleep_for(kMoment);
  bench.faults->release();
  bench.segment.close();
  const Series series = bench.engine.metrics().series.at(0);
  EXPECT_EQ(count_from(series.latency, 0.03), 356);
  EXPECT_GE(count_from(series.queue_time, 0.03), 100);
  EXPECT_EQ(count_from(series.queue_time, 0), 356);
  EXPECT_GE(series.latency.sum_seconds, series.queue_time.sum_seconds + 256 * 0.03);
}

TEST(Metrics, SampledRequestsAreAllCountedAndNoBucketEverFalls) {
  const RandomFile file(kPage, 1, "/dev/shm");
  const Engine engine;
  const Segment segment = engine.open(file.path);
  const Buffer memory(kPage);
  Series before;
  for (std::uint64_t round = 1; round <= 20; ++round) {
    for (int i = 0; i < 47; ++i) segment.read(memory.data(), kPage, 0).wait();
    const Series now = engine.metrics().series.at(0);
    EXPECT_EQ(now.requests, 47 * round);
    EXPECT_EQ(now.page_cache_bytes, 47 * round * kPage);
    EXPECT_THAT(now.latency.counts, ::testing::Pointwise(::testing::Ge(), before.latency.counts));
    before = now;
  }
  EXPECT_GT(before.latency.sum_seconds, 0);
}

TEST(Metrics, NamesStayTextAndClosedOnesAreFoldedWithoutLosingACount) {
  const TempDir folder("/dev/shm");
  const Engine engine;
  const auto touch = [&](const std::string& name) {
    std::byte byte{};
    engine.open(folder / name, Mode::create, {.size = 1}).read(&byte, 1, 0).wait();
  };
  touch("a\"b\\c\nd\xff");
  EXPECT_THAT(engine.metrics().prometheus(), HasSubstr(R"(/a\"b\\c\nd%FF",transport=)"));
  EXPECT_EQ(json::parse(engine.metrics().json())["series"][0]["segment"],
            folder / "a\"b\\c\nd\uFFFD");

  for (int i = 0; i < 1000; ++i) touch(std::to_string(i));
  const std::vector<Series> all = engine.metrics().series;
  EXPECT_LE(all.size(), 260);
  EXPECT_EQ(std::transform_reduce(all.begin(), all.end(), std::uint64_t{0}, std::plus(),
                                  std::mem_fn(&Series::requests)),
            1001);
}

TEST(Metrics, CanBeTurnedOff) {
  const Workbench bench(kMiB, {.metrics = false});
  const SpacedPages pages(bench.segment, Op::read, 100);
  bench.engine.submit(pages.requests).wait();
  EXPECT_TRUE(pages.match(bench.file.contents));
  EXPECT_TRUE(bench.engine.metrics().series.empty());
}

/// For each span in order: its name, and then those of its stages.
std::vector<std::vector<std::string>> stages_in(const json& events) {
  std::vector<std::vector<std::string>> spans;
  std::vector<json> open;
  for (const json& event : events) {
    if (event["ph"] == "b") {
      if (open.empty()) spans.emplace_back();
      spans.back().push_back(open.emplace_back(event)["name"]);
    } else if (event["ph"] == "e") {
      EXPECT_EQ(event["name"], open.back()["name"]);
      EXPECT_EQ(event["id2"], open.front()["id2"]);
      EXPECT_GE(event["ts"], open.back()["ts"]);
      open.pop_back();
    }
  }
  EXPECT_TRUE(open.empty());
  return spans;
}

TEST(Trace, ShowsEachRequestsStages) {
  const TempDir folder;
  const auto gpu = std::make_shared<FakeAccelerator>();
  const Workbench bench(kMiB, {.extra_platforms = {gpu}, .trace = folder / "trace.json"});
  const FakeMemory memory = gpu->allocate(2 * kPage);
  gpu->block({});
  gpu->launch({}, [] {});
  const Batch write = bench.segment.write(memory.data, kPage, 0);
  gpu->unblock({});
  write.wait();
  gpu->synchronize({});
  bench.engine
      .submit({Read(bench.segment, memory.data, kPage, 0),
               Read(bench.segment, memory.data + kPage, 100, kPage)})
      .wait();
  bench.engine.close();

  const json events = json::parse(std::ifstream(folder / "trace.json"));
  const auto read = ElementsAre("read", "check", "queue", "storage", "copy out");
  EXPECT_THAT(stages_in(events), ElementsAre(ElementsAre("write", "check", "wait for stream",
                                                         "queue", "copy in", "storage", "finish"),
                                             read, read));
  EXPECT_EQ(events.at(events.size() - 10)["args"], json({{"segment", bench.file.path},
                                                         {"transport", "faulty"},
                                                         {"memory", "fake"},
                                                         {"priority", "normal"},
                                                         {"batch", 2},
                                                         {"request", 1},
                                                         {"offset", kPage},
                                                         {"length", 100},
                                                         {"bytes", 100},
                                                         {"outcome", "ok"}}));
}

TEST(Trace, ShowsRequestsThatWereNeverSent) {
  const TempDir folder;
  const Workbench bench(kMiB, {.trace = folder / "trace.json"});
  const SpacedPages pages(bench.segment, Op::read, 100);
  EXPECT_EQ(count_outcomes(bench.engine.submit(pages.requests, {.deadline = 0s}), "timed_out"),
            100);
  bench.engine.close();
  const json events = json::parse(std::ifstream(folder / "trace.json"));
  EXPECT_EQ(stages_in(events).size(), 100);
  EXPECT_EQ(events.at(1)["args"]["outcome"], "timed_out");
}

TEST(Trace, EnginesThatShareANameGetAFileEachAndOnlyATraceIsReplaced) {
  const TempDir folder;
  for (int run = 0; run < 2; ++run) {
    const Engine first({.trace = folder / "t.json"});
    const Engine second({.trace = folder / "t.json"});
  }
  EXPECT_EQ(json::parse(std::ifstream(folder / "t.json")).size(), 1);
  EXPECT_EQ(json::parse(std::ifstream(folder / "t.1.json")).size(), 1);
  const RandomFile file(100);
  EXPECT_THAT([&] { Engine({.trace = file.path}); }, Fails(Code::has_data));
  EXPECT_TRUE(same_bytes(read_file(file.path), file.contents));
}

TEST(Log, IsQuietUnlessAsked) {
  for (const std::optional<LogLevel> level :
       {std::optional<LogLevel>(), std::optional(LogLevel::warning)}) {
    ::testing::internal::CaptureStderr();
    const Workbench bench(kMiB, {.log = level});
    bench.faults->fail(ENOSYS);
    bench.engine.submit(SpacedPages(bench.segment, Op::read, 10).requests).wait();
    EXPECT_THAT(
        ::testing::internal::GetCapturedStderr(),
        ::testing::MatchesRegex(
            level ? "headrace: warning: faulty rests for 500 ms: [^\n]*not implemented\n" : ""));
  }
}

}  // namespace
}  // namespace headrace::test
