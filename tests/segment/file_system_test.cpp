// Files on file systems whose size and abilities are known, because the tests make them.

#include <fcntl.h>
#include <sys/statvfs.h>

#include "segment/fixture.hpp"
#include "segment/opening.hpp"
#include "segment/page_cache.hpp"

namespace headrace::test {
namespace {

class FileSystem : public DeviceTest {
 protected:
  void SetUp() override {
    if (const auto why = Mount::unavailable()) GTEST_SKIP() << *why;
    DeviceTest::SetUp();
  }

  void mount_ext4(const std::string& features = "extent", const std::string& options = "") {
    disk_.emplace(LoopOptions{.sector_size = GetParam()});
    run_tool({"mkfs.ext4", "-qF", "-b4096", "-O" + features, disk_->path()});
    mount_.emplace(disk_->path(), folder_.path(), "ext4", options);
  }

  std::unique_ptr<detail::Storage> create(Cache cache) const {
    return detail::open_storage(file_, Mode::create,
                                {.size = 10000, .overwrite = true, .cache = cache});
  }

  std::uint64_t free_bytes() const {
    struct statvfs volume {};
    EXPECT_EQ(::statvfs(folder_.path().c_str(), &volume), 0);
    return volume.f_bfree * volume.f_frsize;
  }

  const std::string file_ = folder_ / "file";
  std::optional<LoopDevice> disk_;
  std::optional<Mount> mount_;
};

TEST_P(FileSystem, AutoHasADirectAndABufferedDescriptorThatExecCloses) {
  mount_ext4();
  const auto storage = create(Cache::automatic);
  const detail::StorageFacts& facts = storage->facts();
  EXPECT_EQ(::fcntl(facts.direct_fd, F_GETFL) & (O_DIRECT | O_ACCMODE), O_DIRECT | O_RDWR);
  EXPECT_EQ(::fcntl(facts.buffered_fd, F_GETFL) & (O_DIRECT | O_ACCMODE), O_RDWR);
  EXPECT_EQ(::fcntl(facts.direct_fd, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(::fcntl(facts.buffered_fd, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(facts.alignment, detail::reported_alignment(facts.direct_fd) ? GetParam() : 4096);
  EXPECT_EQ(facts.write_unit, ::sysconf(_SC_PAGESIZE));
  EXPECT_EQ(facts.buffering, Buffering::none);
  ASSERT_NE(storage->page_cache(), nullptr);
  EXPECT_EQ(facts.buffers_reads, !storage->page_cache()->knows());
}

TEST_P(FileSystem, BypassNeverAsksThePageCacheAndUseNeverGoesDirect) {
  mount_ext4();
  const auto bypass = create(Cache::bypass);
  EXPECT_GE(bypass->facts().direct_fd, 0);
  EXPECT_EQ(bypass->page_cache(), nullptr);
  EXPECT_FALSE(bypass->facts().buffers_reads);

  const auto use = create(Cache::use);
  EXPECT_EQ(use->facts().direct_fd, -1);
  EXPECT_EQ(use->facts().buffering, Buffering::requested);
  EXPECT_TRUE(use->facts().buffers_reads);
  EXPECT_EQ(use->facts().alignment, bypass->facts().alignment);
}

TEST_P(FileSystem, TmpfsHasNoDirectIoAndNoReadThatWaits) {
  mount_.emplace("tmpfs", folder_.path(), "tmpfs");
  const auto storage = create(Cache::bypass);
  EXPECT_EQ(storage->facts().direct_fd, -1);
  EXPECT_EQ(storage->facts().buffering, Buffering::no_direct_io);
  EXPECT_EQ(storage->facts().alignment, 1);
  EXPECT_FALSE(storage->facts().buffers_reads);
  EXPECT_NE(storage->page_cache(), nullptr);
}

TEST_P(FileSystem, Ext4ThatJournalsDataIsSaidToHaveNoDirectIo) {
  mount_ext4("has_journal", "data=journal");
  const auto storage = create(Cache::bypass);
  if (!detail::reported_alignment(storage->facts().buffered_fd)) {
    GTEST_SKIP() << "this kernel is too old to report direct I/O";
  }
  EXPECT_EQ(storage->facts().buffering, Buffering::no_direct_io);
  EXPECT_TRUE(storage->facts().buffers_reads);
}

TEST_P(FileSystem, RunningOutOfSpaceHalfwayLosesNeitherDataNorSpace) {
  mount_ext4();
  const Bytes contents = random_bytes(64 * kKiB, 1);
  write_file(file_, contents);
  drop_from_cache(file_);
  // Ext4 counts blocks as free that it keeps for itself, so this size fails only in fallocate.
  const std::uint64_t size = free_bytes();

  expect_refused(folder_ / "new", Mode::create, {.size = size}, Code::no_space, "No space left");
  expect_refused(file_, Mode::create, {.size = size, .overwrite = true}, Code::no_space);
  EXPECT_THAT([&] { engine_.open(file_, Mode::read_write).resize(size); }, Fails(Code::no_space));

  EXPECT_FALSE(std::filesystem::exists(folder_ / "new"));
  EXPECT_EQ(read_file(file_), contents);
  EXPECT_EQ(engine_.open(folder_ / "new", Mode::create, {.size = size * 3 / 4}).size(),
            size * 3 / 4);
}

TEST_P(FileSystem, OverwriteReusesTheOldFilesSpace) {
  mount_ext4();
  const std::uint64_t size = free_bytes() * 3 / 4;
  write_file(file_, random_bytes(size, 1));
  engine_.open(file_, Mode::create, {.size = size, .overwrite = true}).close();
  EXPECT_TRUE(read_file(file_) == Bytes(size));
}

TEST_P(FileSystem, WithoutPreallocationAFileStillGetsItsSize) {
  mount_ext4("^extent,^64bit");
  write_file(file_, random_bytes(20000, 1));
  create(Cache::automatic)->resize(30000);
  EXPECT_EQ(read_file(file_), Bytes(30000));
}

INSTANTIATE_TEST_SUITE_P(Sectors, FileSystem, sector_sizes(), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace headrace::test
