#include "headrace/segment_info.hpp"
#include "headrace/size.hpp"
#include "support/errors.hpp"

namespace headrace::test {
namespace {

using ::testing::FieldsAre;

TEST(SegmentName, PlainPathsAreLiteral) {
  for (const char* path : {"kv.bin", "/data/a%20b?offset=4k#c", "./http://x", "a:b", " "}) {
    EXPECT_THAT(SegmentName::parse(path), FieldsAre(SegmentKind::file, path, 0, std::nullopt, ""));
  }
}

TEST(SegmentName, TheSchemeGivesTheKindAndThePathIsNotDecoded) {
  EXPECT_THAT(SegmentName::parse("file:///data/100%25 b"),
              FieldsAre(SegmentKind::file, "/data/100%25 b", 0, std::nullopt, ""));
  EXPECT_THAT(
      SegmentName::parse("block:///dev/disk/by-path/pci-0000:5e:00.0"),
      FieldsAre(SegmentKind::block, "/dev/disk/by-path/pci-0000:5e:00.0", 0, std::nullopt, ""));
}

TEST(SegmentName, ARangeTakesEitherKeyInAnyOrder) {
  EXPECT_THAT(SegmentName::parse("block:///d?size=4GiB&offset=1.5k"),
              FieldsAre(SegmentKind::block, "/d", 1536, 4 * kGiB, ""));
  EXPECT_THAT(SegmentName::parse("block:///d?offset=1M"),
              FieldsAre(SegmentKind::block, "/d", kMiB, std::nullopt, ""));
  EXPECT_THAT(SegmentName::parse("block:///d?size=1M"),
              FieldsAre(SegmentKind::block, "/d", 0, kMiB, ""));
}

TEST(SegmentName, MistakesAreRefusedWithTheReason) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "empty"},
      {std::string("/data/a\0b", 9), "NUL"},
      {"file://", "absolute"},
      {"block://dev/sdx", "absolute"},
      {"file:///data/a?offset=4k", "only block:// takes a range"},
      {"block:///d?ofset=4k", "'ofset=4k' is neither"},
      {"block:///d?offset", "'offset' is neither"},
      {"block:///d?", "neither"},
      {"block:///d?size=4k&", "neither"},
      {"block:///d?offset=0&offset=4k", "offset is given twice"},
      {"block:///d?offset=-1", "negative"},
      {"block:///d?size=", "not a size"},
      {"block:///d?size=0", "range is empty"}};
  for (const auto& mistake : cases) {
    EXPECT_THAT([&] { SegmentName::parse(mistake.first); },
                Fails(Code::invalid_argument, mistake.second))
        << mistake.first;
  }
}

TEST(SegmentName, AnUnknownSchemeIsNotTakenForAPath) {
  for (const char* name : {"s3://bucket/key", "blok:///d", "FILE:///d"}) {
    EXPECT_THAT([&] { SegmentName::parse(name); }, Fails(Code::unsupported, "unknown scheme"));
  }
}

TEST(SegmentSettings, AreReadByTheirPublishedNames) {
  EXPECT_EQ(parse_mode("r"), Mode::read);
  EXPECT_EQ(parse_mode("r+"), Mode::read_write);
  EXPECT_EQ(parse_mode("w"), Mode::create);
  EXPECT_THAT([] { parse_mode("rw"); }, Fails(Code::invalid_argument, "r, r+ or w"));
  EXPECT_EQ(parse_cache("auto"), Cache::automatic);
  EXPECT_EQ(parse_cache("bypass"), Cache::bypass);
  EXPECT_EQ(parse_cache("use"), Cache::use);
  EXPECT_THAT([] { parse_cache("on"); }, Fails(Code::invalid_argument, "auto, bypass or use"));
  EXPECT_EQ(to_string(SegmentKind::file), "file");
  EXPECT_EQ(to_string(SegmentKind::block), "block");
}

}  // namespace
}  // namespace headrace::test
