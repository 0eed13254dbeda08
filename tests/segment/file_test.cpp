#include <sys/resource.h>
#include <sys/stat.h>

#include "segment/fixture.hpp"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;
using ::testing::StartsWith;

std::uint64_t allocated_bytes(const std::string& path) {
  struct stat status {};
  EXPECT_EQ(::stat(path.c_str(), &status), 0);
  return status.st_blocks * 512;
}

class File : public SegmentTest {
 protected:
  File() { write_file(old_, contents_); }

  const Bytes contents_ = random_bytes(10000, 1);
  const std::string old_ = folder_ / "old";
  const std::string new_ = folder_ / "new";
};

TEST_F(File, OpensByPathUrlOrLinkAndKeepsTheNameItWasGiven) {
  const std::string link = folder_ / "a%20b?size=1";
  fs::create_symlink(old_, link);
  for (const std::string& name : {old_, "file://" + old_, link}) {
    const Segment segment = engine_.open(name);
    EXPECT_EQ(segment.name(), name);
    EXPECT_EQ(read_all(segment), contents_);
  }
}

TEST_F(File, AMissingOneIsNotMadeUnlessAsked) {
  expect_refused(new_, Mode::read, {}, Code::not_found, new_);
  expect_refused(new_, Mode::read_write, {}, Code::not_found, new_);
  expect_refused(new_ + "/below", Mode::create, {.size = 1}, Code::not_found, new_);
  EXPECT_FALSE(fs::exists(new_));
}

TEST_F(File, CreateDoesNotFollowADanglingLink) {
  fs::create_symlink(folder_ / "target", new_);
  expect_refused(new_, Mode::create, {.size = 1}, Code::not_found, "symbolic link");
  EXPECT_TRUE(fs::is_symlink(new_));
  EXPECT_FALSE(fs::exists(folder_ / "target"));
}

TEST_F(File, OtherKindsOfNodeAreRefusedWithoutBlocking) {
  ASSERT_EQ(::mkfifo(new_.c_str(), 0600), 0);
  expect_refused(new_, Mode::read, {}, Code::invalid_argument, "a pipe");
  expect_refused(new_, Mode::create, {.size = 1}, Code::invalid_argument, "a pipe");
  expect_refused("block://" + new_, Mode::read, {}, Code::invalid_argument, "a pipe");
  expect_refused(folder_.path(), Mode::read, {}, Code::invalid_argument, "a folder");
  expect_refused("block://" + old_, Mode::read, {}, Code::invalid_argument, "file://" + old_);
}

TEST_F(File, SizeGoesWithModeCreateAndNoOther) {
  expect_refused(new_, Mode::create, {}, Code::invalid_argument, "needs a size");
  expect_refused(old_, Mode::read_write, {.size = 1}, Code::invalid_argument, "only for mode w");
  EXPECT_FALSE(fs::exists(new_));
  EXPECT_EQ(read_file(old_), contents_);
}

TEST_F(File, CreatePreallocatesZeros) {
  engine_.open(new_, Mode::create, {.size = kMiB + 1}).flush();
  EXPECT_EQ(read_file(new_), Bytes(kMiB + 1));
  EXPECT_GT(allocated_bytes(new_), kMiB);
}

TEST_F(File, CreateTakesAnEmptyFileButNotOneWithData) {
  EXPECT_EQ(engine_.open(new_, Mode::create, {.size = 0}).size(), 0);
  EXPECT_EQ(engine_.open(new_, Mode::create, {.size = 5}).size(), 5);
  expect_refused(old_, Mode::create, {.size = 5}, Code::has_data, "overwrite");
  EXPECT_EQ(read_file(old_), contents_);
}

TEST_F(File, OverwriteLetsNoOldByteShowThrough) {
  for (const std::uint64_t size : {0, 100, 10000, 50000}) {
    write_file(old_, contents_);
    EXPECT_EQ(read_all(engine_.open(old_, Mode::create, {.size = size, .overwrite = true})),
              Bytes(size));
  }
}

TEST_F(File, AnImpossibleSizeLeavesNoNewFileAndKeepsAnOldOne) {
  for (const std::uint64_t size : {std::uint64_t{INT64_MAX}, UINT64_MAX}) {
    expect_refused(new_, Mode::create, {.size = size}, Code::no_space);
    expect_refused(old_, Mode::create, {.size = size, .overwrite = true}, Code::no_space);
    EXPECT_THAT([&] { engine_.open(old_, Mode::read_write).resize(size); }, Fails(Code::no_space));
  }
  EXPECT_FALSE(fs::exists(new_));
  EXPECT_EQ(read_file(old_), contents_);
}

TEST_F(File, TheProcessLimitOnFileSizeIsAnErrorAndNotASignal) {
  const Child child([&] {
    const rlimit limit{kMiB, kMiB};
    ::setrlimit(RLIMIT_FSIZE, &limit);
    return Engine().open(old_, Mode::create, {.size = 2 * kMiB, .overwrite = true}).name();
  });
  EXPECT_THAT(child.outcome(), StartsWith("no_space"));
  EXPECT_EQ(read_file(old_), contents_);
}

TEST_F(File, ResizeKeepsTheFrontAndGrowsWithPreallocatedZeros) {
  const Segment segment = engine_.open(old_, Mode::read_write);
  segment.resize(100);
  segment.resize(kMiB);
  Bytes expected(contents_.begin(), contents_.begin() + 100);
  expected.resize(kMiB);
  EXPECT_EQ(read_all(segment), expected);
  EXPECT_GE(allocated_bytes(old_), kMiB);
}

TEST_F(File, SizeFollowsAnotherWriter) {
  const Segment segment = engine_.open(old_);
  fs::resize_file(old_, 20000);
  EXPECT_EQ(segment.size(), 20000);
}

TEST_F(File, TwoNamesForOneFileOverlap) {
  fs::create_hard_link(old_, new_);
  write_file(folder_ / "twin", contents_);
  EXPECT_TRUE(engine_.open(old_).overlaps(engine_.open(new_)));
  EXPECT_FALSE(engine_.open(old_).overlaps(engine_.open(folder_ / "twin")));
}

TEST_F(File, APlainUserReadsAReadOnlyFileButCannotWriteIt) {
  fs::permissions(folder_.path(), fs::perms{0755});
  fs::permissions(old_, fs::perms{0444});
  const auto open_as_plain_user = [&](Mode mode) {
    const Child child([&] {
      become_plain_user();
      return read_all(Engine().open(old_, mode)) == contents_ ? "same bytes" : "other bytes";
    });
    return child.outcome();
  };
  EXPECT_EQ(open_as_plain_user(Mode::read), "same bytes");
  EXPECT_THAT(open_as_plain_user(Mode::read_write), StartsWith("permission_denied"));
}

TEST_F(File, APlainUserFlushesANewFileInAFolderThatCannotBeListed) {
  const Child child([&] {
    fs::permissions(folder_.path(), fs::perms{0333});
    become_plain_user();
    const Engine engine;
    engine.open(new_, Mode::create, {.size = 100}).flush();
    return "flushed";
  });
  fs::permissions(folder_.path(), fs::perms{0700});
  EXPECT_EQ(child.outcome(), "flushed");
  EXPECT_EQ(read_file(new_), Bytes(100));
}

TEST_F(File, NineHundredOpensAndRefusalsLeakNoDescriptor) {
  engine_.open(old_).close();
  const std::size_t before = open_descriptors();
  for (int i = 0; i < 900; ++i) {
    engine_.open(new_, Mode::create, {.size = 0}).close();
    fs::remove(new_);
    engine_.open(old_).close();
    expect_refused(old_, Mode::create, {.size = 1}, Code::has_data);
  }
  EXPECT_EQ(open_descriptors(), before);
}

}  // namespace
}  // namespace headrace::test
