// The engine as part of a process: limits, forks, exits, threads and descriptors.

#include "runtime/process.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <thread>

#include "support/fake_accelerator.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

constexpr unsigned kCachestat = 451;
constexpr uid_t kNobody = 65534;

/// Small and large batches, aligned and not, in both directions. The file is left as it was.
Result exercise(const Engine& engine, const RandomFile& file, Cache cache = Cache::bypass) {
  const Segment segment = engine.open(file.path, Mode::read_write, {.cache = cache});
  Result result;
  for (const std::uint64_t count : {128, 1}) {
    SpacedPages pages(segment, Op::read, count);
    result = engine.submit(pages.requests).result(0);
    EXPECT_TRUE(pages.match(file.contents));
    for (Request& request : pages.requests) request.op = Op::write;
    engine.submit(pages.requests).wait();
  }
  Bytes odd(100'001);
  const Batch batch = segment.read(odd.data(), odd.size(), 1);
  batch.on_done([] {});
  EXPECT_GE(batch.fd(), 0);
  batch.wait();
  EXPECT_TRUE(same_bytes(odd, file.at(1, odd.size())));
  return result;
}

void become_plain_user(const RandomFile& file, mode_t mode) {
  ASSERT_EQ(::chmod(file.folder.path().c_str(), 0755), 0);
  ASSERT_EQ(::chmod(file.path.c_str(), mode), 0);
  if (::geteuid() == 0) {
    ASSERT_EQ(::setuid(kNobody), 0);
  }
}

std::set<std::string> entries(const std::string& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) names.insert(entry.path());
  return names;
}

/// The threads now, including the one that ThreadSanitizer starts along with the first.
std::set<std::string> threads_at_start() {
  std::string probe;
  std::thread([&] { probe = "/proc/self/task/" + std::to_string(::gettid()); }).join();
  std::set<std::string> threads = entries("/proc/self/task");
  threads.erase(probe);
  return threads;
}

/// The state and the context switches of each thread but those in `others`.
std::string activity(const std::set<std::string>& others) {
  std::string lines;
  for (const std::string& thread : entries("/proc/self/task")) {
    if (others.contains(thread)) continue;
    std::ifstream status(thread + "/status");
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("State") || line.find("ctxt") != std::string::npos) lines += line + '\n';
    }
  }
  return lines;
}

TEST(Container, AioAndThenPosixTakeOverWithNoSetting) {
  if (const auto obstacle = builtin_transport("aio")->probe()) GTEST_SKIP() << obstacle->reason;
  const RandomFile file(kMiB);
  EXPECT_TRUE(passes_in_child([&] {
    forbid(SYS_io_uring_setup, EPERM);
    EXPECT_EQ(exercise(Engine(), file).transport, "aio");
    EXPECT_THAT([] { Engine({.transports = {"uring"}}); }, Fails(Code::unsupported, "uring"));
    const std::vector<Diagnosis> found = diagnose();
    const auto uring = std::find_if(found.begin(), found.end(),
                                    [](const Diagnosis& each) { return each.name == "uring"; });
    ASSERT_NE(uring, found.end());
    EXPECT_FALSE(uring->usable);
    EXPECT_NE(uring->remedy, "");

    forbid(SYS_io_setup, ENOSYS);
    EXPECT_EQ(exercise(Engine(), file).transport, "posix");
    forbid(kCachestat, EPERM);
    EXPECT_EQ(exercise(Engine(), file, Cache::automatic).buffering, Buffering::residency_unknown);
    EXPECT_EQ(exercise(Engine(), file, Cache::bypass).buffering, Buffering::none);
  }));
  EXPECT_TRUE(same_bytes(read_file(file.path), file.contents));
}

TEST(Container, APlainUserReadsAFileOfMode0444) {
  const RandomFile file(10'000);
  EXPECT_TRUE(passes_in_child([&] {
    become_plain_user(file, 0444);
    const Engine engine;
    Bytes bytes(10'000);
    engine.open(file.path).read(bytes.data(), bytes.size(), 0).wait();
    EXPECT_TRUE(same_bytes(bytes, file.contents));
  }));
}

TEST(Container, RegisteringMoreThanMayBeLockedIsHarmless) {
  const RandomFile file(4 * kMiB);
  for (const rlim_t bytes : {kMiB, 0UL}) {
    EXPECT_TRUE(passes_in_child([&] {
      const rlimit limit{bytes, bytes};
      ::setrlimit(RLIMIT_MEMLOCK, &limit);
      become_plain_user(file, 0666);
      const Engine engine;
      const Buffer memory(4 * kMiB);
      const Registration registration = engine.register_memory(memory.data(), memory.size());
      const Segment segment = engine.open(file.path, Mode::read, {.cache = Cache::bypass});
      segment.read(memory.data(), memory.size(), 0).wait();
      EXPECT_TRUE(same_bytes(bytes_of(memory), file.contents));
      exercise(engine, file);
    }));
  }
}

TEST(Flush, OnceItHasFailedItAlwaysFails) {
  const Workbench bench;
  bench.segment.write(bench.file.contents.data(), 100, 0).wait();
  std::thread([&] {
    for (const unsigned call : {SYS_fsync, SYS_fdatasync}) forbid(call, EIO);
    EXPECT_THAT([&] { bench.segment.flush(); }, Fails(Code::io, bench.file.path));
  }).join();
  EXPECT_THAT([&] { bench.segment.flush(); }, Fails(Code::io, bench.file.path));
}

TEST(Process, ExitIsCleanWithABusyEngineWhetherOrNotItIsDestroyed) {
  const RandomFile file(8 * kMiB);
  for (const bool destroyed : {false, true}) {
    EXPECT_TRUE(passes_in_child([&] {
      const Buffer memory(8 * kMiB + 1);
      static const Engine static_engine;
      const Engine local_engine;
      const Engine& engine = destroyed ? static_engine : local_engine;
      const Segment segment = engine.open(file.path, Mode::read, {.cache = Cache::bypass});
      for (std::uint64_t i = 0; i < 8; ++i) {
        Batch batch = segment.read(memory.data() + i * kMiB + i / 4, kMiB, i * kMiB);
        batch.on_done([] {});
        batch.detach();
      }
      std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    }));
  }
}

TEST(Process, AForkedChildIsRefusedAndTheParentGoesOn) {
  Workbench bench;
  const SpacedPages pages(bench.segment, Op::read, 128);
  bench.faults->hold();
  Batch batch = bench.engine.submit(pages.requests);
  EXPECT_TRUE(bench.faults->await_held());
  EXPECT_TRUE(passes_in_child([&] {
    const auto refused = Fails(Code::invalid_argument, "fork");
    EXPECT_THAT([&] { (void)bench.engine.submit(pages.requests); }, refused);
    EXPECT_THAT([&] { bench.engine.open(bench.file.path); }, refused);
    EXPECT_THAT([&] { (void)bench.segment.read(pages.memory.data(), 1, 0); }, refused);
    EXPECT_THAT([&] { bench.segment.flush(); }, refused);
    EXPECT_THAT([&] { batch.wait(); }, refused);
    batch = {};
    { const Segment dropped = std::move(bench.segment); }
    { const Engine dropped = std::move(bench.engine); }
  }));
  bench.faults->release();
  batch.wait();
  EXPECT_TRUE(pages.match(bench.file.contents));
}

TEST(Process, AForkedChildMayMakeItsOwnEngine) {
  if (kThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer allows no threads after such a fork";
  const Workbench bench;
  exercise(bench.engine, bench.file);
  // Under AddressSanitizer a child hangs if another thread was allocating at the fork.
  const std::set<std::string> self = {"/proc/self/task/" + std::to_string(::gettid())};
  EXPECT_TRUE(eventually([&] { return activity(self).find("running") == std::string::npos; }));
  EXPECT_TRUE(passes_in_child([&] { exercise(Engine(), bench.file); }));
  exercise(bench.engine, bench.file);
}

class EachTransport : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (const auto obstacle = builtin_transport(GetParam())->probe())
      GTEST_SKIP() << obstacle->reason;
  }

  EngineOptions options_{.transports = {GetParam()}};
  RandomFile file_{kMiB};
};

INSTANTIATE_TEST_SUITE_P(Process, EachTransport, ::testing::Values("uring", "aio", "posix"),
                         [](const auto& each) { return each.param; });

TEST_P(EachTransport, IoOutlivesTheThreadThatSubmittedIt) {
  const Engine engine(options_);
  const Segment segment = engine.open(file_.path, Mode::read_write, {.cache = Cache::bypass});
  for (std::uint64_t round = 0; round < 50; ++round) {
    const std::uint64_t length = (1 + round % 8) * kPage;
    const Buffer source = random_buffer(length, round);
    const Buffer target(length);
    Batch batch;
    std::thread([&] { batch = segment.write(source.data(), length, 0); }).join();
    batch.wait();
    std::thread([&] { batch = segment.read(target.data(), length, 0); }).join();
    batch.wait();
    ASSERT_TRUE(same_bytes(bytes_of(target), bytes_of(source)));
  }
}

TEST_P(EachTransport, AnIdleEngineNeverRuns) {
  const auto gpu = std::make_shared<FakeAccelerator>();
  options_.extra_platforms = {gpu};
  const std::set<std::string> others = threads_at_start();
  const Engine engine(options_);
  exercise(engine, file_);
  const Segment segment = engine.open(file_.path, Mode::read, {.cache = Cache::bypass});
  segment.read(gpu->allocate(kMiB).data, kMiB, 0, {.deadline = 1h}).wait();
  EXPECT_TRUE(eventually([&] {
    const std::string before = activity(others);
    if (before.find("running") != std::string::npos) return false;
    std::this_thread::sleep_for(250ms);
    return activity(others) == before;
  })) << activity(others);
}

TEST_P(EachTransport, NoDescriptorOrThreadIsLeaked) {
  const std::size_t threads = threads_at_start().size();
  const auto descriptors = [] { return entries("/proc/self/fd").size(); };
  const std::size_t without_engine = descriptors();
  for (int round = 0; round < 3; ++round) exercise(Engine(options_), file_);
  EXPECT_EQ(descriptors(), without_engine);
  EXPECT_TRUE(eventually([&] { return entries("/proc/self/task").size() <= threads; }));

  const Engine engine(options_);
  exercise(engine, file_);
  const std::size_t with_engine = descriptors();
  const Buffer memory(kPage);
  for (int round = 0; round < 900; ++round) {
    const Segment segment = engine.open(file_.path, Mode::read, {.cache = Cache::bypass});
    const Batch batch = segment.read(memory.data(), kPage, 0);
    ASSERT_GE(batch.fd(), 0);
    batch.wait();
  }
  EXPECT_TRUE(eventually([&] { return descriptors() <= with_engine; }));
}

}  // namespace
}  // namespace headrace::test
