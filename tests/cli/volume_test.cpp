#include "copy_fixture.hpp"

namespace headrace::test {
namespace {

class VolumeCommand : public CopyFixture {
 protected:
  VolumeCommand() {
    for (const char* member : {"a", "b"}) write_file(dir / member, Bytes(kMemberBytes + 1));
  }

  Exit create(Arguments arguments) const {
    arguments.insert(arguments.begin(), {"volume", "create", "--json"});
    return run(arguments, {.folder = dir.path()});
  }

  static constexpr std::size_t kStripe = 65536;
  static constexpr std::size_t kMemberBytes = 3 * kStripe;
  const std::string name = "volume://" + dir / "v.json";
};

TEST_F(VolumeCommand, MakesAVolumeThatTheOtherCommandsUse) {
  const Exit made = create({"v.json", "a", "b", "--stripe", "64k"});
  ASSERT_TRUE(succeeded(made));
  EXPECT_EQ(made.text("/name"), name);
  EXPECT_EQ(made.number("/size"), 2 * kMemberBytes);

  const Exit info = run({"info", name, "--json"});
  EXPECT_EQ(info.number("/stripe"), kStripe);
  EXPECT_EQ(info.text("/members/1/name"), dir / "b");
  EXPECT_THAT(run({"info", name}).out, ::testing::HasSubstr(dir / "b"));

  ASSERT_TRUE(succeeded(copy({source, name, "--verify"})));
  const Bytes second = read_file(dir / "b");
  EXPECT_TRUE(
      same_bytes(std::span(second).first(kStripe), std::span(data).subspan(kStripe, kStripe)));
  ASSERT_TRUE(succeeded(copy({name, target})));
  const Bytes back = read_file(target);
  EXPECT_TRUE(same_bytes(std::span(back).first(data.size()), data));
  EXPECT_TRUE(succeeded(run({"bench", name, "--seconds", "0.05", "--verify"})));
}

TEST_F(VolumeCommand, ACopyBetweenAVolumeAndItsMemberIsRefused) {
  ASSERT_TRUE(succeeded(create({"v.json", "a", "b"})));
  EXPECT_TRUE(failed(copy({"b", name}), "invalid_argument", "overlaps"));
  EXPECT_TRUE(failed(copy({name, "b", "--overwrite"}), "invalid_argument", "overlaps"));
}

TEST_F(VolumeCommand, LeavingTheDescriptorOutHarmsNoMember) {
  EXPECT_TRUE(failed(create({"a", "b"}), "has_data", "overwrite"));
  EXPECT_EQ(read_file(dir / "a").size(), kMemberBytes + 1);
  EXPECT_TRUE(failed(create({"v.json"}), "invalid_argument", "SEGMENT", 2));
  EXPECT_TRUE(failed(create({"v.json", "a", "--stripe", "0"}), "invalid_argument", "--stripe", 2));
  EXPECT_TRUE(failed(run({"volume", "--json"}), "invalid_argument", "subcommand", 2));
}

}  // namespace
}  // namespace headrace::test
