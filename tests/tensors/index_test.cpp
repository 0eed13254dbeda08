#include "fixture.hpp"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;

class Index : public TensorsTest {
 protected:
  Index() {
    model.add("a", Dtype::f32, {100}).add("b", Dtype::u8, {3}).add("c", Dtype::f16, {50, 50});
    save(engine, first, std::span(model.tensors).first(2), {.metadata = {{"format", "pt"}}});
    save(engine, second, std::span(model.tensors).last(1), {.metadata = {{"step", "9"}}});
    write_index(R"("a": "m-1-of-2.safetensors", "b": "m-1-of-2.safetensors",
                   "c": "m-2-of-2.safetensors")");
  }

  void write_index(const std::string& entries) const {
    put_text(index, R"({"metadata": {"total_size": 5403}, "weight_map": {)" + entries + "}}");
  }

  Model model;
  std::string first = dir / "m-1-of-2.safetensors";
  std::string second = dir / "m-2-of-2.safetensors";
  std::string index = dir / "m.safetensors.index.json";
};

TEST_F(Index, ShardsLoadAsOneByTheIndexOrItsFolder) {
  EXPECT_EQ(load(index), model.contents);
  EXPECT_EQ(load("file://" + index), model.contents);
  EXPECT_EQ(load(dir.path()), model.contents);
  EXPECT_EQ(Checkpoint(engine, index).metadata(), (Metadata{{"format", "pt"}, {"step", "9"}}));
}

TEST_F(Index, LinksToOtherFoldersWorkAsInTheHubsCache) {
  const TempDir snapshot;
  const TempDir blobs;
  for (const fs::path file : {first, second, index}) {
    const std::string blob = blobs / std::to_string(fs::hash_value(file));
    fs::rename(file, blob);
    fs::create_symlink(blob, snapshot.path() / file.filename());
  }
  EXPECT_EQ(load(snapshot.path()), model.contents);
}

TEST_F(Index, AMissingShardIsNamedUnlessNoneOfItsTensorsIsWanted) {
  fs::remove(first);
  EXPECT_THAT(opening(index), Fails(Code::not_found, R"(shard "m-1-of-2.safetensors" is missing)"));
  EXPECT_EQ(load(index, {.names = {{"c"}}}), (Contents{{"c", model.contents.at("c")}}));
  EXPECT_THAT(opening(index, {.names = {{"d"}}}), Fails(Code::not_found, R"(named "d")"));
}

TEST_F(Index, ItDecidesWhichTensorsThereAre) {
  write_index(R"("b": "m-1-of-2.safetensors")");
  EXPECT_EQ(load(index), (Contents{{"b", model.contents.at("b")}}));
  write_index(R"("b": "m-2-of-2.safetensors")");
  EXPECT_THAT(opening(index), Fails(Code::corrupt, R"(lists tensor "b" in shard "m-2-of-2)"));
}

TEST_F(Index, ADamagedShardIsNamed) {
  fs::resize_file(second, 5000);
  EXPECT_THAT(opening(index), Fails(Code::corrupt, second + ": cannot load it: it is truncated"));
}

TEST_F(Index, NoShardMayLieOutsideTheFolder) {
  const std::string round_about = "../" + dir.path().filename().string() + "/m-1-of-2.safetensors";
  for (const std::string& shard : {first, round_about, std::string(), std::string("a\\u0000")}) {
    write_index(R"("a": ")" + shard + '"');
    EXPECT_THAT(opening(index), Fails(Code::corrupt, "not a file in its folder")) << shard;
  }
  write_index(R"("a": "file://)" + first + '"');
  EXPECT_THAT(opening(index), Fails(Code::not_found, "is missing"));
}

TEST_F(Index, AMalformedOneIsCorruptWithItsCause) {
  write_index(R"("a": 1)");
  EXPECT_THAT(opening(index), Fails(Code::corrupt, "not a string"));
  write_index(R"("a": "b",)");
  EXPECT_THAT(opening(index), Fails(Code::corrupt, "line 1"));
  put_text(index, "[]");
  EXPECT_THAT(opening(index), Fails(Code::corrupt, "no weight_map"));
  fs::resize_file(index, kMaxHeaderBytes + 1);
  EXPECT_THAT(opening(index), Fails(Code::corrupt, "limit of 100 MB"));
}

TEST_F(Index, AFolderStandsForExactlyOneWholeCheckpoint) {
  fs::remove(index);
  fs::remove(second);
  EXPECT_THAT(opening(dir.path()), Fails(Code::not_found, "no index"));
  fs::remove(first);
  EXPECT_THAT(opening(dir.path()), Fails(Code::not_found, "no *.safetensors"));
  save(engine, dir / "x.safetensors", model.tensors);
  EXPECT_EQ(load(dir.path()), model.contents);
  save(engine, dir / "y.safetensors", {});
  EXPECT_THAT(opening(dir.path()), Fails(Code::invalid_argument, "2 checkpoints"));
  save(engine, path, model.tensors);
  EXPECT_EQ(load(dir.path()), model.contents);
}

}  // namespace
}  // namespace headrace::test
