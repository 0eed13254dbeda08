#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/volume.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

/// Two files, "a" and "b", beside a descriptor.
class Descriptors : public ::testing::Test {
 protected:
  Descriptors() {
    write_file(folder / "a", std::span(both).first(2 * kPage));
    write_file(folder / "b", std::span(both).last(2 * kPage));
  }

  Bytes read(std::string_view text, const std::string& query = "") const {
    write_text(folder / "v.json", text);
    const Segment volume = engine.open("volume://" + folder / "v.json" + query);
    Bytes bytes(volume.size());
    volume.read(bytes.data(), bytes.size(), 0).wait();
    return bytes;
  }

  std::string mooncake(std::string_view host, std::uint64_t second_length = 2 * kPage) const {
    return fmt::format(R"({{"server_name": "store1", "protocol": "NVMeoF", "buffers": [
      {{"length": 8192, "file_path": "/x", "local_path_map": {{"store1": "/x", "{0}": "{1}"}}}},
      {{"length": {3}, "file_path": "/y", "local_path_map": {{"store1": "/y", "{0}": "{2}"}}}}]}})",
                       host, folder / "a", folder / "b", second_length);
  }

  const TempDir folder;
  const Bytes both = random_bytes(4 * kPage, 1);
  const Engine engine;
};

TEST_F(Descriptors, LoadAsPeopleTypeThem) {
  for (const char* text : {
           R"({"members": [{"segment": "a", "length": 8192}, {"segment": "b", "length": 8192}]})",
           "\xEF\xBB\xBF{\"members\": [\r\n{\"segment\": \"a\", \"length\": \"8k\"},\r\n"
           "{\"length\": \"8 KiB\", \"segment\": \"./b\"}\r\n], \"version\": \"1\"}\r\n\r\n",
           R"(// The cache.
              {"version": 1.0, "stripe": "8192", /* Two. */ "members": [
                {"segment": "a", "length": 8192.0, "id": ""}, {"segment": "b", "length": 8.192e3}]})",
       }) {
    EXPECT_TRUE(same_bytes(read(text), both)) << text;
  }
}

TEST_F(Descriptors, AMistakeGetsItsLineAndCause) {
  const auto with = [](std::string_view third_line) {
    return fmt::format("{{\"members\": [\n{{\"segment\": \"a\", \"length\": 4096}},\n{}\n]}}",
                       third_line);
  };
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "line 1: not valid JSON: unexpected end"},
      {"[]", "line 1: expected an object"},
      {"{}", R"(line 1: the object that begins here has no "members")"},
      {"{\n\"members\": []}", "line 2: a volume has from 1 to 256 members"},
      {"{\n\"strip\": 4096}", R"(line 2: unknown key "strip")"},
      {"{\"stripe\": 1,\n\"stripe\": 2}", R"(line 2: "stripe" is given twice)"},
      {std::string("\xFF\xFE{\0}\0", 6), "line 1: it has a NUL byte"},
      {std::string(100'000, '['), "line 1: it is nested over 32 deep"},
      {with(""), "line 4: not valid JSON: unexpected ']'"},
      {with("{“segment”: “b”}"), "line 3: not valid JSON"},
      {with(R"("b")"), R"(line 3: expected an object, {...}, in "members", but found b)"},
      {with(R"({"segment": "b"})"), R"(line 3: the object that begins here has no "length")"},
      {with(R"({"segment": 7, "length": 1})"), "line 3: expected text"},
      {with("{\"segment\": \"b\", \"length\": -1\n}"), R"(line 3: "length": )"},
      {with(R"({"segment": "b", "length": 1.5})"), "line 3: expected a whole number"},
      {with(R"({"segment": "b", "length": "1,024"})"), R"(line 3: "length": )"},
      {with(R"({"segment": "b", "length": 0})"), "line 3: the length of b is 0"},
      {with(R"({"segment": "volume:///v", "length": 1})"),
       "line 3: a member is a file or a device"},
      {with(R"({"segment": "./a", "length": 1})"), "/./a, is listed twice"},
      {"{\"stripe\": 4096, " + with(R"({"segment": "b", "length": 8192})").substr(1),
       "line 3: b has the length 8192; striped members all have the same"},
      {"{\"buffers\": [],\n\"stripe\": 4096}", "line 2: \"stripe\" does not go with"},
      {std::string(5 * kMiB, ' '), "may have at most 4 MiB"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { read(each.first); }, Fails(Code::invalid_argument, each.second));
  }
  EXPECT_THAT([&] { read(with(R"({"segment": "c", "length": 1})")); },
              Fails(Code::not_found, "member 2 (line 3): " + folder / "c"));
  EXPECT_THAT([&] { read(with(R"({"segment": "b", "length": "8E"})")); },
              Fails(Code::out_of_range, "line 3: with b, the lengths add up"));
  EXPECT_THAT([&] { read(R"({"version": 2, "parity": 1})"); }, Fails(Code::unsupported, "version"));
  EXPECT_THAT([&] { read(R"({"stripe": 100, "members": [{"segment": "a", "length": 200}]})"); },
              Fails(Code::misaligned, "the stripe, 100,"));
}

TEST_F(Descriptors, MooncakesJoinsTheBuffersAtThisHostsPaths) {
  std::array<char, 256> host{};
  ASSERT_EQ(::gethostname(host.data(), host.size() - 1), 0);
  EXPECT_TRUE(same_bytes(read(mooncake(host.data())), both));
  EXPECT_TRUE(same_bytes(read(mooncake("GPU7", 100), "?host=gpu7"),
                         std::span(both).first(2 * kPage + 100)));
}

TEST_F(Descriptors, MooncakesIsRefusedForAMissingHostOrAFalseLength) {
  EXPECT_THAT([&] { read(mooncake("gpu7"), "?host=gpu8"); },
              Fails(Code::not_found, R"(line 2: "local_path_map" has no path for the host "gpu8", )"
                                     "only for [store1, gpu7]"));
  EXPECT_THAT(
      [&] { read(mooncake("gpu7", 8193), "?host=gpu7"); },
      Fails(Code::out_of_range, folder / "b" + ", has the length 8193, but holds only 8192"));
  EXPECT_THAT([&] { read(R"({"protocol": "rdma", "buffers": []})"); },
              Fails(Code::unsupported, "rdma"));
}

TEST_F(Descriptors, MooncakesPathMayBeADevice) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice device({.over = folder / "b"});
  std::string text = mooncake("gpu7");
  text.replace(text.find(folder / "b"), (folder / "b").size(), device.path());
  EXPECT_TRUE(same_bytes(read(text, "?host=gpu7"), both));
}

}  // namespace
}  // namespace headrace::test
