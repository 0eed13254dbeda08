// What all commands share, and the two that only look: info and doctor.

#include <fcntl.h>
#include <gmock/gmock.h>

#include "command.hpp"
#include "headrace/engine.hpp"
#include "support/files.hpp"
#include "support/loop_device.hpp"

namespace headrace::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::StartsWith;

TEST(Usage, VersionAndHelpGoToStandardOutput) {
  EXPECT_EQ(run({"--version"}).out, "headrace " + std::string(version()) + "\n");
  EXPECT_EQ(run({"--version", "--json"}).text("/version"), version());
  const Exit help = run({"copy", "--help"});
  EXPECT_TRUE(succeeded(help));
  EXPECT_THAT(help.out, HasSubstr("--overwrite"));
}

TEST(Usage, WrongUsageGivesStatusTwoAndNamesTheMistake) {
  const std::vector<std::pair<Arguments, std::string>> mistakes{
      {{}, "command"},
      {{"move"}, "move"},
      {{"info"}, "SEGMENT"},
      {{"info", ""}, "SEGMENT"},
      {{"info", "a", "--transport", "pigeon"}, "pigeon"},
      {{"info", "block:///absent?size=many"}, "many"},
      {{"copy", "a"}, "TO"},
      {{"copy", "a", "b", "third"}, "third"},
      {{"copy", "a", "b", "--memory", "cuda:-1"}, "cuda:-1"},
      {{"doctor", "--quick"}, "--quick"},
      {{"bench", "--op", "erase"}, "erase"},
      {{"bench", "--size", "4 pages"}, "--size"},
      {{"bench", "--size", "0"}, "--size"},
      {{"bench", "--depth", "0"}, "--depth"},
      {{"bench", "--depth", "-1"}, "--depth"},
      {{"bench", "--threads", "1.5"}, "--threads"},
      {{"bench", "--seconds", "nan"}, "--seconds"},
      {{"bench", "--cache", "maybe"}, "maybe"},
      {{"bench", "--depth", "4", "--batch", "5"}, "--batch"},
      {{"bench", "--size", "1G"}, "limit"},
      {{"bench", "--size", "1M", "--file-size", "4k"}, "--file-size"},
      {{"bench", "a", "--dir", "b"}, "--dir"},
  };
  const TempDir dir;
  for (auto [arguments, text] : mistakes) {
    arguments.emplace_back("--json");
    EXPECT_TRUE(failed(run(arguments, {.folder = dir.path()}), "invalid_argument", text, 2));
  }
}

TEST(Usage, AFailureIsOneLineOnStandardError) {
  const TempDir dir;
  const Exit exit = run({"info", dir / "absent"});
  EXPECT_EQ(exit.status, 1);
  EXPECT_EQ(exit.out, "");
  EXPECT_THAT(exit.err, ::testing::MatchesRegex("headrace: [^\n]*/absent: [^\n]*\n"));
}

TEST(Usage, JsonIsTakenAnywhereBeforeTheDoubleDash) {
  const TempDir dir;
  write_file(dir / "--json", random_bytes(10, 1));
  const std::string file = dir / "--json";
  EXPECT_EQ(run({"--json", "info", file}).number("/size"), 10);
  EXPECT_EQ(run({"info", "--json", file}).number("/size"), 10);
  EXPECT_EQ(run({"info", file, "--json"}).number("/size"), 10);
  EXPECT_THAT(run({"info", "--", "--json"}, {.folder = dir.path()}).out, StartsWith("Segment"));
}

TEST(Usage, AnyBytesInANameGiveValidJson) {
  const TempDir dir;
  const std::string file = dir / "a\"\n\xff";
  EXPECT_TRUE(failed(run({"info", file, "--json"}), "not_found", "a\"\n\uFFFD"));
  write_file(file, {});
  EXPECT_THAT(run({"info", file, "--json"}).text("/name"), HasSubstr("a\"\n\uFFFD"));
}

TEST(Usage, AReportThatCannotBeWrittenIsAFailure) {
  const detail::UniqueFd full(::open("/dev/full", O_WRONLY | O_CLOEXEC));
  EXPECT_TRUE(failed(run({"doctor", "--json"}, {.out = full.get()}), "no_space", "output"));
}

TEST(Info, DescribesAFileAndItsRoute) {
  const TempDir dir;
  write_file(dir / "file", random_bytes(10000, 1));
  const Exit exit = run({"info", dir / "file", "--transport", "posix", "--json"});
  ASSERT_TRUE(succeeded(exit));
  EXPECT_EQ(exit.text("/kind"), "file");
  EXPECT_EQ(exit.number("/size"), 10000);
  EXPECT_EQ(exit.text("/transport"), "posix");
  EXPECT_THAT(run({"info", dir / "file"}).out, ContainsRegex("Size +9.* KiB \\(10000 bytes\\)"));
}

TEST(Info, DescribesADeviceAndWhatIsOnIt) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk({.size = 8 * kMiB, .sector_size = 4096, .partitions = {kMiB}});
  const Exit exit = run({"info", disk.name(), "--json"});
  ASSERT_TRUE(succeeded(exit));
  EXPECT_EQ(exit.text("/kind"), "block");
  EXPECT_EQ(exit.number("/size"), 8 * kMiB);
  EXPECT_EQ(exit.number("/alignment"), 4096);
  EXPECT_THAT(exit.text("/signatures/0"), HasSubstr("partition table"));
  EXPECT_THAT(run({"info", disk.name()}).out, ContainsRegex("Contents .*partition table"));
}

TEST(Doctor, ReportsEveryDiagnosis) {
  const Exit json = run({"doctor", "--json"});
  const Exit plain = run({"doctor"});
  ASSERT_TRUE(succeeded(json));
  const std::vector<Diagnosis> diagnoses = diagnose();
  for (std::size_t i = 0; i < diagnoses.size(); ++i) {
    const std::string check = "/checks/" + std::to_string(i);
    EXPECT_EQ(json.text(check + "/name"), diagnoses[i].name);
    EXPECT_EQ(json.flag(check + "/usable"), diagnoses[i].usable);
    EXPECT_EQ(json.text(check + "/remedy"), diagnoses[i].remedy);
    EXPECT_THAT(plain.out, HasSubstr(diagnoses[i].remedy));
  }
  EXPECT_THAT(plain.out, ContainsRegex("transport +posix +usable"));
}

}  // namespace
}  // namespace headrace::test
