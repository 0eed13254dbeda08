#include <fmt/core.h>

#include "fixture.hpp"

namespace headrace::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

using Header = TensorsTest;

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape,
                  std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
                     shape, offsets);
}

std::string object(const std::string& members) { return '{' + members + '}'; }

const std::string kFourBytes = entry("a", "U8", "4", "0,4");

TEST_F(Header, AnyLengthGivesTheExactBytesCachedOrNot) {
  const Bytes data = random_bytes(200'000, 1);
  for (const std::size_t padding : {0, 1, 2, 3, 5, 437, 4021, 70'001}) {
    write_raw(path, object(entry("a", "F64", "25000", "0,200000")) + std::string(padding, ' '),
              data);
    EXPECT_TRUE(same_bytes(load(path).at("a"), data)) << padding;
    drop_from_cache(path);
    EXPECT_TRUE(same_bytes(load(path).at("a"), data)) << padding;
  }
}

TEST_F(Header, EntriesMayComeInAnyOrderWithSpacesEscapesAndUnknownFields) {
  const Bytes data = random_bytes(6, 1);
  write_raw(path,
            R"( { "\u00e9\ud83d\ude00\n\u0000" : { "data_offsets" : [ 4, 6 ],
      "x": {"shape": [[-1.5, null], {"dtype": true}]}, "shape": [], "y": 1, "dtype": "F16" },
      "__metadata__": {"k": "v", "": ""}, )" +
                entry("none", "F32", "0,9", "4,4") + "," + kFourBytes + "}\n",
            data);
  const std::string odd_name("é😀\n\0", 8);
  EXPECT_EQ(load(path), (Contents{{"a", Bytes(data.begin(), data.begin() + 4)},
                                  {"none", {}},
                                  {odd_name, {data[4], data[5]}}}));
  const Checkpoint checkpoint(engine, path);
  EXPECT_THAT(checkpoint.metadata(), ElementsAre(Pair("", ""), Pair("k", "v")));
  EXPECT_EQ(checkpoint.at(odd_name).shape, Shape{});
  EXPECT_EQ(checkpoint.at(odd_name).dtype, Dtype::f16);
}

TEST_F(Header, NoTensorsAndNullMetadataAreValid) {
  for (const char* json : {"{}", R"({"__metadata__":null})"}) {
    write_raw(path, json);
    EXPECT_EQ(load(path), Contents{});
  }
}

TEST_F(Header, EachInconsistencyIsCorruptWithItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[]", "not a JSON object"},
      {"4", "not a JSON object"},
      {"{" + kFourBytes, "not valid JSON"},
      {object(kFourBytes) + "x", "not valid JSON"},
      {object(kFourBytes) + '\0', "NUL at byte 61"},
      {"\xEF\xBB\xBF" + object(kFourBytes), "byte order mark"},
      {object(entry("\xFF", "U8", "4", "0,4")), "UTF-8"},
      {object(entry("\\ud800", "U8", "4", "0,4")), "UTF-8"},
      {R"({"a":1})", R"(tensor "a": its entry is not a JSON object)"},
      {R"({"a":{"shape":[4],"data_offsets":[0,4]}})", "it has no dtype"},
      {R"({"a":{"shape":[4],"shape":[4]}})", "it has shape twice"},
      {R"({"a":{"dtype":8}})", "dtype is not a string"},
      {R"({"__metadata__":{"step":1}})", "not an object of strings"},
      {R"({"__metadata__":{},"__metadata__":{}})", "__metadata__ twice"},
      {object(entry("a", "u8", "4", "0,4")), R"(dtype "u8" is unknown)"},
      {object(entry("a", "U8", "-4", "0,4")), "shape is not a list"},
      {object(entry("a", "U8", "4.0", "0,4")), "shape is not a list"},
      {object(entry("a", "U8", "[4]", "0,4")), "shape is not a list"},
      {object(entry("a", "U8", "18446744073709551620", "0,4")), "shape is not a list"},
      {object(entry("a", "U8", "4", "0,4,4")), "not two whole numbers"},
      {object(entry("a", "U8", "4", "4,0")), "end before they begin"},
      {object(entry("a", "F16", "4", "0,4")), "F16 [4] takes 8 bytes, and its data_offsets span 4"},
      {object(entry("a", "U8", "2305843009213693956", "0,4")), "too large"},
      {object(entry("a", "F4", "9", "0,4")), "not a whole number of bytes"},
      {object(entry("a", "U8", "3", "1,4")), R"("a" follows a gap)"},
      {object(kFourBytes + "," + entry("b", "U8", "2", "2,4")), R"("b" overlaps another)"},
      {object(kFourBytes + "," + entry("a", "U8", "0", "4,4")), R"(two tensors named "a")"},
      {object(entry("a", "U8", "3", "0,3")), "1 bytes follow its last tensor"},
      {object(entry("a", "U8", "5", "0,5")), "truncated"},
  };
  for (const auto& [json, cause] : cases) {
    write_raw(path, json, Bytes(4));
    EXPECT_THAT(opening(path), Fails(Code::corrupt, cause)) << json;
    EXPECT_THAT(opening(path), Fails(Code::corrupt, path));
  }
}

TEST_F(Header, AFileThatIsCutAnywhereIsTruncated) {
  write_raw(path, object(kFourBytes), Bytes(4));
  for (std::uint64_t size = std::filesystem::file_size(path); size-- > 0;) {
    std::filesystem::resize_file(path, size);
    EXPECT_THAT(opening(path), Fails(Code::corrupt, "truncated")) << size;
  }
}

TEST_F(Header, OneOverTheLimitIsRefusedUnread) {
  put_text(path, length_field(kMaxHeaderBytes + 1));
  std::filesystem::resize_file(path, kMaxHeaderBytes + 9);
  EXPECT_THAT(opening(path, {.cache = Cache::bypass}), Fails(Code::corrupt, "limit of 100 MB"));
  EXPECT_EQ(faults->seen().size(), 1U);
}

TEST_F(Header, OtherKindsOfFileAreRecognised) {
  put_text(path, "version 1\noid sha256:0\nsize 1\n");
  EXPECT_THAT(opening(path), Fails(Code::corrupt, "git lfs pull"));
  put_text(path, "PK\3\4 and so on");
  EXPECT_THAT(opening(path), Fails(Code::corrupt, "torch.save"));
}

}  // namespace
}  // namespace headrace::test
