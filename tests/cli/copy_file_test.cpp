#include <fmt/core.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "copy_fixture.hpp"
#include "headrace/crc32c.hpp"
#include "headrace/size.hpp"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

struct stat status_of(const std::string& path) {
  struct stat status {};
  EXPECT_EQ(::stat(path.c_str(), &status), 0) << path;
  return status;
}

using CopyToFile = CopyFixture;

TEST_F(CopyToFile, EverySizeArrivesExactly) {
  // The last goes round the ring of buffers.
  for (const std::size_t size : {0UL, 1UL, 4096UL, 8 * kMiB, 73 * kMiB + 7}) {
    const Bytes bytes = random_bytes(size, size);
    write_file(source, bytes);
    const Exit exit = copy({source, "file://" + target, "--verify", "--overwrite"});
    ASSERT_TRUE(succeeded(exit));
    EXPECT_EQ(exit.number("/bytes"), size);
    EXPECT_EQ(exit.text("/crc32c"), fmt::format("{:08x}", crc32c(bytes)));
    EXPECT_TRUE(same_bytes(read_file(target), bytes));
  }
}

TEST_F(CopyToFile, OnlyAnEmptyFileIsReplacedWithoutOverwrite) {
  write_file(target, old_data);
  EXPECT_TRUE(failed(copy({source, "target"}), "has_data", "--overwrite"));
  EXPECT_EQ(read_file(target), old_data);
  write_file(target, {});
  EXPECT_TRUE(succeeded(copy({source, "target"})));
  EXPECT_EQ(read_file(target), data);
}

TEST_F(CopyToFile, ANewFileGetsTheSourcesModeUnderTheUmask) {
  fs::permissions(source_dir.path(), fs::perms::all);
  fs::permissions(dir.path(), fs::perms::all);
  ::chmod(source.c_str(), 04555);
  ASSERT_TRUE(succeeded(copy({source, target}, {.umask = 027, .unprivileged = true})));
  EXPECT_EQ(status_of(target).st_mode & ALLPERMS, 0550U);
  EXPECT_EQ(read_file(target), data);
}

TEST_F(CopyToFile, AReplacedFileKeepsItsModeAndOwner) {
  write_file(target, old_data);
  const uid_t owner = ::geteuid() == 0 ? kNobody : ::geteuid();
  ASSERT_EQ(::chown(target.c_str(), owner, -1), 0);
  ::chmod(target.c_str(), 0662);
  ASSERT_TRUE(succeeded(copy({source, target, "--overwrite"})));
  EXPECT_EQ(status_of(target).st_mode & ALLPERMS, 0662U);
  EXPECT_EQ(status_of(target).st_uid, owner);
  EXPECT_EQ(read_file(target), data);
}

TEST_F(CopyToFile, AReplacedFileKeepsItsAccessList) {
  constexpr const char* kName = "system.posix_acl_access";
  struct {
    posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
    std::array<posix_acl_xattr_entry, 5> entries{{{ACL_USER_OBJ, 6, ~0U},
                                                  {ACL_USER, 6, kNobody},
                                                  {ACL_GROUP_OBJ, 0, ~0U},
                                                  {ACL_MASK, 6, ~0U},
                                                  {ACL_OTHER, 0, ~0U}}};
  } list;
  write_file(target, old_data);
  if (::setxattr(target.c_str(), kName, &list, sizeof list, 0) != 0) {
    GTEST_SKIP() << "the file system has no access control lists";
  }
  ASSERT_TRUE(succeeded(copy({source, target, "--overwrite"})));
  Bytes kept(sizeof list);
  ASSERT_EQ(::getxattr(target.c_str(), kName, kept.data(), kept.size()), std::ssize(kept));
  EXPECT_TRUE(same_bytes(kept, std::as_bytes(std::span(&list, 1))));
}

TEST_F(CopyToFile, AFileThatTheUserCannotWriteOrOwnIsRefused) {
  fs::permissions(source_dir.path(), fs::perms::all);
  fs::permissions(source, fs::perms::all);
  fs::permissions(dir.path(), fs::perms::all);
  write_file(target, old_data);
  const Arguments arguments{source, target, "--overwrite"};
  ::chmod(target.c_str(), 0444);
  EXPECT_TRUE(failed(copy(arguments, {.unprivileged = true}), "permission_denied", "read-only"));
  if (::geteuid() == 0) {
    ::chmod(target.c_str(), 0666);
    EXPECT_TRUE(failed(copy(arguments, {.unprivileged = true}), "permission_denied", "owner"));
  }
  EXPECT_EQ(read_file(target), old_data);
}

TEST_F(CopyToFile, ASymbolicLinkIsFollowedEvenIfItLeadsToNothing) {
  fs::create_directory(dir / "links");
  fs::create_symlink("../target", dir / "links/link");
  ASSERT_TRUE(succeeded(copy({source, "links/link"})));
  EXPECT_EQ(read_file(target), data);
  write_file(target, old_data);
  ASSERT_TRUE(succeeded(copy({source, "links/link", "--overwrite"})));
  EXPECT_EQ(read_file(target), data);
  EXPECT_TRUE(fs::is_symlink(dir / "links/link"));
}

TEST_F(CopyToFile, ADestinationThatIsNoFileIsRefused) {
  ASSERT_EQ(::mkfifo((dir / "pipe").c_str(), 0600), 0);
  fs::create_symlink("loop", dir / "loop");
  EXPECT_TRUE(failed(copy({source, ".", "--overwrite"}), "invalid_argument", "folder"));
  EXPECT_TRUE(failed(copy({source, "pipe", "--overwrite"}), "invalid_argument", "FIFO"));
  EXPECT_TRUE(failed(copy({source, "absent/target"}), "not_found", "absent/target"));
  EXPECT_THAT(copy({source, "loop"}).err, HasSubstr("symbolic links"));
  EXPECT_THAT(names_in(dir.path()), ElementsAre("loop", "pipe"));
}

TEST_F(CopyToFile, TheSourceUnderAnotherNameIsRefused) {
  fs::create_hard_link(source, dir / "hard");
  fs::create_symlink(source, dir / "soft");
  for (const std::string& name : {source, "file://" + source, dir / "hard", dir / "soft"}) {
    EXPECT_TRUE(failed(copy({source, name, "--overwrite"}), "invalid_argument", "overlaps"));
  }
  EXPECT_EQ(read_file(source), data);
}

TEST_F(CopyToFile, AFailureAtTheStartLeavesNothing) {
  EXPECT_TRUE(failed(copy({"absent", target}), "not_found", "absent"));
  EXPECT_TRUE(failed(copy({source, target, "--memory", "cuda:999"}), "unsupported", "cuda"));
  EXPECT_TRUE(failed(copy({source, target}, {.file_size_limit = 4096}), "no_space", target));
  EXPECT_TRUE(failed(copy({"/proc/self/cmdline", target}), "unsupported", "no size"));
  EXPECT_THAT(names_in(dir.path()), IsEmpty());
}

TEST_F(CopyToFile, ATerminalShowsProgress) {
  Terminal terminal;
  const Exit exit = run({"copy", source, target}, {.err = terminal.fd()});
  EXPECT_THAT(exit.out, ::testing::StartsWith("Copied " + format_size(data.size())));
  EXPECT_THAT(terminal.output(), HasSubstr("####] 100%"));
}

/// A copy that stands still halfway. The parameter is `Setting::like_nfs`.
class HaltedCopy : public CopyFixture, public ::testing::WithParamInterface<bool> {
 protected:
  /// Returns a path to the unfinished file.
  std::string start(Arguments options) {
    options.insert(options.begin(), {"copy", source, target});
    terminal.emplace().stop();
    command.emplace(options, Setting{.like_nfs = GetParam(), .err = terminal->fd()});
    return command->wait_for_file_in(dir.path());
  }

  Exit finish() {
    terminal->resume();
    Exit exit = command->wait();
    exit.err = terminal->output();
    return exit;
  }

  void expect_only_the_old_file() const {
    EXPECT_EQ(read_file(target), old_data);
    EXPECT_THAT(names_in(dir.path()), ElementsAre("target"));
  }

  std::optional<Terminal> terminal;
  std::optional<Command> command;
};

INSTANTIATE_TEST_SUITE_P(, HaltedCopy, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "LikeNfs" : "Local"; });

TEST_P(HaltedCopy, TheDestinationChangesOnlyAtTheEnd) {
  start({});
  EXPECT_FALSE(fs::exists(target));
  EXPECT_EQ(names_in(dir.path()).size(), GetParam() ? 1U : 0U);
  EXPECT_EQ(finish().status, 0);
  EXPECT_EQ(read_file(target), data);

  write_file(target, old_data);
  start({"--overwrite"});
  EXPECT_EQ(read_file(target), old_data);
  EXPECT_EQ(finish().status, 0);
  EXPECT_EQ(read_file(target), data);
  EXPECT_THAT(names_in(dir.path()), ElementsAre("target"));
}

TEST_P(HaltedCopy, ASignalLeavesTheOldFileAndNoLitter) {
  write_file(target, old_data);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGKILL}) {
    // Nothing can remove a name after SIGKILL.
    if (number == SIGKILL && GetParam()) continue;
    start({"--overwrite"});
    command->signal(number);
    EXPECT_EQ(finish().status, -number);
    expect_only_the_old_file();
  }
}

TEST_P(HaltedCopy, ASourceThatShrinksLeavesTheOldFile) {
  write_file(target, old_data);
  // Longer than what is read ahead.
  fs::resize_file(source, 40 * kMiB);
  start({"--overwrite"});
  fs::resize_file(source, 33 * kMiB);
  const Exit exit = finish();
  EXPECT_EQ(exit.status, 1);
  EXPECT_THAT(exit.err, HasSubstr(source));
  expect_only_the_old_file();
}

TEST_P(HaltedCopy, AFileThatAppearsOrFillsMeanwhileIsKept) {
  for (const bool empty_at_first : {false, true}) {
    if (empty_at_first) write_file(target, {});
    start({});
    write_file(target, old_data);
    const Exit exit = finish();
    EXPECT_EQ(exit.status, 1);
    EXPECT_THAT(exit.err, HasSubstr("--overwrite"));
    expect_only_the_old_file();
  }
}

TEST_P(HaltedCopy, VerifyFindsDamageAndLeavesTheOldFile) {
  write_file(target, old_data);
  const std::string unfinished = start({"--overwrite", "--verify"});
  wait_until([&] {
    drop_from_cache(unfinished);
    return same_bytes(read_file(unfinished), data);
  });
  Bytes damaged = data;
  damaged[1234] ^= std::byte{1};
  write_file(unfinished, damaged);
  const Exit exit = finish();
  EXPECT_EQ(exit.status, 1);
  EXPECT_THAT(exit.err, HasSubstr(target + ": verification failed"));
  EXPECT_THAT(exit.err, Not(HasSubstr("/proc/")));
  expect_only_the_old_file();
}

}  // namespace
}  // namespace headrace::test
