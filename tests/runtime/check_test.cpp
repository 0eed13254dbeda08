// Requests that are wrong in themselves, and their neighbours that are not.

#include <limits>

#include "support/workbench.hpp"

namespace headrace::test {
namespace {

constexpr std::uint64_t kMax = std::numeric_limits<std::uint64_t>::max();

class Check : public ::testing::Test {
 protected:
  /// The requests follow two sound ones, which must not start either.
  void expect_refused(std::vector<Request> requests, Code code, const std::string& text = "") {
    const Buffer bystander(2 * kPage);
    requests.insert(requests.begin(),
                    {Read(segment_, bystander.data(), kPage, 100 * kPage),
                     Write(segment_, bystander.data() + kPage, kPage, 102 * kPage)});
    EXPECT_THAT([&] { (void)bench_.engine.submit(requests); }, Fails(code, text));
    segment_.flush();
    EXPECT_TRUE(bench_.faults->seen().empty());
    EXPECT_TRUE(all_zero(bytes_of(bystander)));
    EXPECT_TRUE(all_zero(bytes_of(buffer_)));
    EXPECT_TRUE(same_bytes(read_file(path_), bench_.file.contents));
  }

  Workbench bench_;
  const Segment& segment_ = bench_.segment;
  const std::string& path_ = bench_.file.path;
  Buffer buffer_{kMiB};
  std::byte* memory_ = buffer_.data();
};

TEST_F(Check, ARangePastTheEndIsRefusedBeforeAnyIo) {
  expect_refused({Read(segment_, memory_, 64 * kKiB, kMiB - kPage)}, Code::out_of_range, path_);
  expect_refused({Write(segment_, memory_, 1, kMiB)}, Code::out_of_range, path_);
  expect_refused({Read(segment_, memory_, 0, kMiB + 1)}, Code::out_of_range);
}

TEST_F(Check, SumsThatOverflowAreRefused) {
  expect_refused({Write(segment_, memory_, kPage, kMax)}, Code::out_of_range);
  expect_refused({Write(segment_, memory_, 2 * kPage, kMax - kPage + 1)}, Code::out_of_range);
  expect_refused({Read(segment_, memory_, kMax / 2 + 1, kMax / 2 + 1)}, Code::out_of_range);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  expect_refused({Read(segment_, reinterpret_cast<void*>(kMax - 9), kPage, 0)},
                 Code::invalid_argument);
}

TEST_F(Check, AWriteToAReadOnlySegmentIsRefused) {
  const Segment read_only = bench_.engine.open(path_);
  expect_refused({Write(read_only, memory_, kPage, 0)}, Code::read_only, path_);
  EXPECT_THAT([&] { read_only.resize(0); }, Fails(Code::read_only, path_));
}

TEST_F(Check, NullMemoryAndANullClosedOrForeignSegmentAreRefused) {
  expect_refused({Read(segment_, nullptr, 1, 0)}, Code::invalid_argument);
  expect_refused({Request{Op::read, false, nullptr, memory_, 1, 0}}, Code::invalid_argument);
  const Segment closed = bench_.engine.open(path_);
  closed.close();
  closed.close();
  expect_refused({Read(closed, memory_, 1, 0)}, Code::invalid_argument, path_);
  const Engine other;
  const Segment foreign = other.open(path_);
  expect_refused({Read(foreign, memory_, 1, 0)}, Code::invalid_argument, path_);
}

TEST_F(Check, ADestinationInMemoryMayOverlapNoOtherRequest) {
  const Read read(segment_, memory_ + kPage, kPage, 0);
  for (const Request& other :
       std::vector<Request>{Read(segment_, memory_ + 2 * kPage - 1, 1, 8 * kPage),
                            Read(segment_, memory_, 3 * kPage, 8 * kPage),
                            Write(segment_, memory_, kPage + 1, 8 * kPage), read}) {
    expect_refused({read, other}, Code::invalid_argument, "overlap");
    expect_refused({other, read}, Code::invalid_argument, "overlap");
  }
  // A short source that begins later must not hide a long one.
  expect_refused({Write(segment_, memory_, 3 * kPage, 8 * kPage),
                  Write(segment_, memory_ + 1, 1, 16 * kPage), read},
                 Code::invalid_argument, "overlap");
}

TEST_F(Check, ADestinationInAFileMayOverlapNoOtherRequestUnderAnyName) {
  const std::string link = bench_.file.folder / "link.bin";
  std::filesystem::create_hard_link(path_, link);
  const Segment twin = bench_.engine.open(link, Mode::read_write);
  const Write write(segment_, memory_, kPage, kPage);
  for (const Segment* handle : {&segment_, &twin}) {
    for (const Request& other :
         std::vector<Request>{Write(*handle, memory_ + kPage, 1, 2 * kPage - 1),
                              Read(*handle, memory_ + kPage, kPage + 1, 0)}) {
      expect_refused({write, other}, Code::invalid_argument, "overlap");
      expect_refused({other, write}, Code::invalid_argument, "overlap");
    }
  }
}

TEST_F(Check, NeighboursSharedSourcesAndEmptyRangesDoNotOverlap) {
  const Buffer source = random_buffer(100, 2);
  const Batch batch = bench_.engine.submit(
      {Read(segment_, memory_, 100, 0), Read(segment_, memory_ + 100, 100, 0),
       Write(segment_, source.data(), 100, 100), Write(segment_, source.data(), 100, 200),
       Read(segment_, memory_ + 50, 0, 150), Write(segment_, memory_ + 50, 0, 50)});
  batch.wait();
  const Bytes stored = read_file(path_);
  for (const std::size_t at : {0, 100}) {
    EXPECT_TRUE(same_bytes({memory_ + at, 100}, bench_.file.at(0, 100)));
    EXPECT_TRUE(same_bytes(std::span(stored).subspan(100 + at, 100), bytes_of(source)));
  }
}

TEST_F(Check, ARequestOfNoBytesSucceedsWithoutIo) {
  const Batch batch = bench_.engine.submit(
      {Read(segment_, nullptr, 0, kMiB), Write(segment_, memory_, 0, 1)}, {.checksum = true});
  for (const Result& result : batch.results()) {
    EXPECT_EQ(outcome(result), "ok");
    EXPECT_EQ(result.bytes, 0U);
    EXPECT_EQ(result.crc32c, 0U);
    EXPECT_EQ(result.transport, "faulty");
  }
  EXPECT_EQ(batch.size(), 2U);
  EXPECT_TRUE(bench_.faults->seen().empty());
}

TEST_F(Check, PiecesMustAgreeInNumberAndLieWithinTheBuffer) {
  using List = std::vector<std::uint64_t>;
  const auto readv = [&](const List& offsets, const List& lengths, const List& places) {
    return [=, this] { segment_.readv(memory_, kPage, {offsets, lengths, places}).wait(); };
  };
  EXPECT_THAT(readv({0, 10}, {1}, {0}), Fails(Code::invalid_argument));
  EXPECT_THAT(readv({0, 10, 20}, {1, 1}, {0, 1, 2}), Fails(Code::invalid_argument));
  EXPECT_THAT(readv({0}, {}, {0}), Fails(Code::invalid_argument));
  EXPECT_THAT(readv({0, 10}, {2}, {0, kPage - 1}), Fails(Code::out_of_range));
  EXPECT_THAT(readv({0, 10}, {2}, {0, kMax}), Fails(Code::out_of_range));
  EXPECT_THAT(readv({0, kMiB}, {2}, {0, 2}), Fails(Code::out_of_range));
  EXPECT_THAT(readv({0, 10}, {2}, {0, 1}), Fails(Code::invalid_argument, "overlap"));
  EXPECT_TRUE(all_zero(bytes_of(buffer_)));
  readv({0, 10}, {2}, {0, kPage - 2})();
  EXPECT_TRUE(same_bytes({memory_ + kPage - 2, 2}, bench_.file.at(10, 2)));
}

TEST_F(Check, StrictAlignmentNamesTheValueAndTheRule) {
  const Segment strict = bench_.engine.open(path_, Mode::read_write,
                                            {.strict_alignment = true, .cache = Cache::bypass});
  const std::string rule = "multiple of " + std::to_string(strict.alignment());
  expect_refused({Read(strict, memory_, kPage, 4099)}, Code::misaligned, "offset 4099");
  expect_refused({Read(strict, memory_, kPage, 4099)}, Code::misaligned, rule);
  expect_refused({Write(strict, memory_, 777, 0)}, Code::misaligned, "length 777");
  expect_refused({Read(strict, memory_ + 1, kPage, 0)}, Code::misaligned, "address");

  const std::uint64_t unit = strict.alignment();
  strict.read(memory_ + unit, unit, unit).wait();
  EXPECT_TRUE(same_bytes({memory_ + unit, unit}, bench_.file.at(unit, unit)));
}

TEST(EngineOptions, BadOnesAreRefusedByName) {
  EXPECT_THAT([] { Engine({.transports = {"pigeon"}}); }, Fails(Code::invalid_argument, "pigeon"));
  EXPECT_THAT([] { Engine({.staging_bytes = kMiB - 1}); },
              Fails(Code::invalid_argument, "staging"));
}

}  // namespace
}  // namespace headrace::test
