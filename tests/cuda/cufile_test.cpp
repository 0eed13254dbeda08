// Against the real library. It takes files only where udev has a record of their file system.

#include <fcntl.h>

#include "cuda/gpu_test.hpp"
#include "support/loop_device.hpp"
#include "support/media.hpp"
#include "support/volume.hpp"
#include "support/workbench.hpp"

namespace headrace::testing {
namespace {

Subject on_cufile(const std::string& name, const test::MediumFactory& medium,
                  const char* memory = "cuda") {
  return {name, [] { return test::builtin_transport("cufile"); }, medium, buffer_at(memory)};
}

using test::device_medium;
using test::file_medium;
using test::Part;

INSTANTIATE_TEST_SUITE_P(
    Cufile, TransferConformance,
    ::testing::Values(on_cufile("device_512", device_medium(512, Part::whole)),
                      on_cufile("range_4096", device_medium(4096, Part::range)),
                      on_cufile("bypass", file_medium(Cache::bypass)),
                      on_cufile("partly_cached",
                                file_medium(Cache::automatic, test::FileState::partly_cached)),
                      on_cufile("striped", test::volume_medium(16 * kKiB)),
                      on_cufile("joined", test::volume_medium(0)),
                      on_cufile("host", device_medium(512, Part::partition), "host")),
    SubjectName());
INSTANTIATE_TEST_SUITE_P(Cufile, ChannelConformance,
                         ::testing::Values(on_cufile("device_4096",
                                                     device_medium(4096, Part::whole))),
                         SubjectName());

}  // namespace
}  // namespace headrace::testing

namespace headrace::test {
namespace {

class Cufile : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped()) return;
    if (const auto obstacle = builtin_transport("cufile")->probe())
      GTEST_SKIP() << obstacle->reason;
    if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
    disk_.emplace(LoopOptions{.over = path_});
  }

  std::optional<LoopDevice> disk_;
};
INSTANTIATE_TEST_SUITE_P(, Cufile, ::testing::Values(Cache::bypass), path_name);

TEST_P(Cufile, ALoopDeviceIsInCompatibilityModeAndSoIsStagedByDefault) {
  const Engine engine;
  const Segment disk = engine.open(disk_->name());
  const Explanation way = engine.explain(Read(disk, gpu_.data(), kSize, 0));
  EXPECT_EQ(way.route.back().mode, "compatibility");
  EXPECT_THAT(way.route.back().passed_over_because, ::testing::HasSubstr("compatibility mode"));
  EXPECT_TRUE(way.staged);
  EXPECT_NE(disk.read(gpu_.data(), kSize, 0).result(0).transport, "cufile");
  EXPECT_TRUE(on_gpu() == stored_);
}

TEST_P(Cufile, ItsStatisticsShowTheWayThatAReadWentAlsoAfterReopening) {
  for (int round = 0; round < 2; ++round) {
    const auto transport = builtin_transport("cufile");
    const detail::UniqueFd fd(::open(disk_->path().c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC));
    const SegmentFacts facts{.name = "", .kind = SegmentKind::block, .direct_fd = fd.get()};
    EXPECT_THAT(transport->examine(facts, 0, true).detail,
                ::testing::HasSubstr("a read went through host memory"));
    transport->forget(facts);
  }
}

TEST_P(Cufile, ARefusedFileTakesTheNextTransport) {
  const RandomFile file(kSize, 1, "/dev/shm");
  const Engine engine({.transports = {"cufile", "posix"}});
  const Segment segment = engine.open(file.path);
  const RouteChoice verdict = engine.explain(Read(segment, gpu_.data(), kSize, 0)).route.front();
  if (verdict.mode != "refused") GTEST_SKIP() << "this cuFile takes files on tmpfs";
  EXPECT_THAT(verdict.passed_over_because, ::testing::HasSubstr("cuFile error"));
  EXPECT_EQ(segment.read(gpu_.data(), kSize, 0).result(0).transport, "posix");
  EXPECT_TRUE(on_gpu() == file.contents);
}

TEST_P(Cufile, ManyEnginesWithMoreInFlightThanItHasBounceBuffersAllFinish) {
  for (const std::uint64_t length : {4 * kKiB, 16 * kKiB, 64 * kKiB}) {
    gpu_.store(0, Bytes(kSize));
    std::vector<Engine> engines;
    std::vector<Segment> segments;
    std::vector<Batch> batches;
    for (std::uint64_t turn = 0; turn < 4; ++turn) {
      std::vector<std::uint64_t> offsets;
      for (std::uint64_t at = turn * length; at < kSize; at += 4 * length) offsets.push_back(at);
      segments.push_back(
          engines.emplace_back(EngineOptions{.transports = {"cufile"}}).open(disk_->name()));
      batches.push_back(
          segments.back().readv(gpu_.data(), kSize, {offsets, {&length, 1}, offsets}));
    }
    for (const Batch& batch : batches) batch.wait();
    EXPECT_TRUE(on_gpu() == stored_) << length;
  }
}

TEST_P(Cufile, AWriteFollowsItsStreamAndAKernelSeesARead) {
  const Engine engine({.transports = {"cufile"}});
  const Segment disk = engine.open(disk_->name(), Mode::read_write, {.overwrite = true});
  disk.read(gpu_.data(), kSize, 0).wait(Stream{stream_});
  launch_slow_add(gpu_.data(), kSize, 1, 50ms, stream_);
  disk.write(gpu_.data(), kSize, 0, {.stream = Stream{stream_}}).wait();
  EXPECT_TRUE(read_file(path_) == plus(stored_, 1));
}

TEST_P(Cufile, ExitWithABusyEngineIsClean) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_busy = [&] {
    static const Engine engine({.transports = {"cufile"}});
    static const Segment disk = engine.open(disk_->name());
    std::filesystem::remove_all(folder_.path());
    for (int i = 0; i < 100; ++i) disk.read(gpu_.data(), kSize, 0).detach();
    std::exit(7);  // NOLINT(concurrency-mt-unsafe): that is the test
  };
  EXPECT_EXIT(exit_while_busy(), ::testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace headrace::test
