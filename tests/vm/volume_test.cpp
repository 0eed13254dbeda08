#include <list>

#include "segment/system.hpp"
#include "vm/drive.hpp"

namespace headrace::test {
namespace {

constexpr OpenOptions kOverwrite{.overwrite = true};
constexpr std::uint64_t kStripe = 64 * kKiB;

/// A stripe over drives, made by the command.
class Stripe : public ::testing::Test {
 protected:
  std::string create() const {
    std::vector<std::string> command{HEADRACE_COMMAND,    "volume",   "create",
                                     folder_ / "kv.json", "--stripe", "64k"};
    for (const Drive& drive : drives_) command.push_back(drive.name());
    run_tool(command);
    return "volume://" + folder_ / "kv.json";
  }

  /// Writes random bytes, and notes where in the drives they belong.
  Bytes scribble(const Segment& volume, std::uint64_t offset, std::uint64_t length) {
    Bytes data = random_bytes(length, offset);
    volume.write(data.data(), length, offset).wait();
    for (std::uint64_t at = offset; at < offset + length;) {
      const std::uint64_t stripe = at / kStripe;
      const std::uint64_t run = std::min(kStripe - at % kStripe, offset + length - at);
      Drive& drive =
          *std::next(drives_.begin(), static_cast<std::ptrdiff_t>(stripe % drives_.size()));
      std::copy_n(&data[at - offset], run,
                  drive.expected(stripe / drives_.size() * kStripe + at % kStripe, run).begin());
      at += run;
    }
    return data;
  }

  static Bytes read(const Segment& volume, std::uint64_t offset, std::uint64_t length) {
    Bytes bytes(length);
    volume.read(bytes.data(), length, offset).wait();
    return bytes;
  }

  TempDir folder_;
  std::list<Drive> drives_;
  Engine engine_;
};

class StripeByTransport : public Stripe, public ::testing::WithParamInterface<std::string> {};

TEST_P(StripeByTransport, SpansLocalAndFabricNamespacesAndOutlastsAnOutage) {
  engine_ = Engine({.transports = {GetParam()}});
  drives_.emplace_back(guest_drive("small-512"), Way::whole);
  const Drive& remote = drives_.emplace_back(guest_drive("small-4k"), Way::fabric);
  drives_.emplace_back(guest_drive("spare-1"), Way::partition);
  const Segment volume = engine_.open(create(), Mode::read_write, kOverwrite);
  ASSERT_EQ(volume.size(), 6 * kMiB);
  const Bytes data = scribble(volume, 777, volume.size() - 1000);

  remote.fabric->stop_target();
  ASSERT_TRUE(eventually([&] { return remote.fabric->state() == "connecting"; }));
  Bytes copy(data.size());
  const Batch batch = volume.read(copy.data(), copy.size(), 777);
  EXPECT_TRUE(same_bytes(read(volume, 777, 1000), std::span(data).first(1000)));
  EXPECT_FALSE(batch.done());
  remote.fabric->start_target();
  batch.wait();
  volume.flush();
  EXPECT_TRUE(same_bytes(copy, data));
  for (const Drive& drive : drives_) EXPECT_TRUE(drive.intact()) << drive.name();
}

TEST_F(Stripe, AMemberThatVanishesFailsOnlyTheRequestsThatTouchIt) {
  drives_.emplace_back(guest_drive("small-512"), Way::whole);
  Drive& remote = drives_.emplace_back(guest_drive("small-4k"), Way::fabric);
  // The namespace may come back under another name.
  const std::string link = folder_ / "by-id";
  std::filesystem::create_symlink(remote.node(), link);
  const std::string name = create_volume(
      folder_ / "kv.json", {drives_.front().name(), "block://" + link}, {.stripe = kStripe});
  const Segment volume = engine_.open(name, Mode::read_write, kOverwrite);
  const Bytes data = scribble(volume, 0, 4 * kStripe);

  remote.fabric->disconnect();
  EXPECT_THAT([&] { read(volume, 0, 2 * kStripe); }, Fails(Code::io, "is gone"));
  EXPECT_THAT([&] { volume.flush(); }, Fails(Code::io));
  EXPECT_TRUE(same_bytes(read(volume, 0, kStripe), std::span(data).first(kStripe)));
  volume.close();

  remote.reconnect();
  std::filesystem::remove(link);
  std::filesystem::create_symlink(remote.node(), link);
  EXPECT_TRUE(same_bytes(read(engine_.open(name), 0, data.size()), data));
}

TEST_F(Stripe, MembersThatSwappedNamesAreRefusedUntilTheySwapBack) {
  SpareController first(1);
  SpareController second(2);
  drives_.emplace_back(first.node(), Way::whole);
  drives_.emplace_back(second.node(), Way::whole);
  const std::string name = create();
  const Bytes data = scribble(engine_.open(name, Mode::read_write, kOverwrite), 5, kMiB);

  swap_names(first, second);
  for (const Mode mode : {Mode::read, Mode::read_write}) {
    EXPECT_THAT([&] { engine_.open(name, mode, kOverwrite); },
                Fails(Code::invalid_argument, drives_.front().name()));
  }
  swap_names(first, second);
  EXPECT_TRUE(same_bytes(read(engine_.open(name), 5, kMiB), data));
  for (const Drive& drive : drives_) EXPECT_TRUE(drive.intact()) << drive.name();
}

INSTANTIATE_TEST_SUITE_P(Nvme, StripeByTransport, each_transport(),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace headrace::test
