#include <poll.h>

#include <future>

#include "capi/fixture.hpp"
#include "runtime/process.hpp"

namespace headrace::test {
namespace {

TEST_F(CApi, PiecesAreWrittenWithOneLengthAndReadWithTheirOwn) {
  const Bytes data = random_bytes(300, 2);
  const std::array<std::uint64_t, 3> offsets = {70'001, 5, 9000};
  const std::array<std::uint64_t, 3> places = {0, 200, 100};
  hr_pieces pieces{3, offsets.data(), places.data(), nullptr, 100};
  ASSERT_TRUE(ok(hr_writev(segment_, data.data(), data.size(), &pieces, nullptr, &batch_)));
  EXPECT_TRUE(ok(finish()));
  Bytes expected = bench_.file.contents;
  for (std::size_t i = 0; i < 3; ++i) std::memcpy(&expected[offsets[i]], &data[places[i]], 100);
  EXPECT_TRUE(same_bytes(read_file(bench_.file.path), expected));

  const std::array<std::uint64_t, 3> lengths = {100, 40, 100};
  pieces.lengths = lengths.data();
  pieces.length = 0;
  ASSERT_TRUE(ok(hr_readv(segment_, memory_.data(), 300, &pieces, nullptr, &batch_)));
  EXPECT_TRUE(ok(finish()));
  EXPECT_TRUE(same_bytes(bytes_of(memory_).first(240), std::span(data).first(240)));
  EXPECT_TRUE(all_zero(bytes_of(memory_).subspan(240)));
}

TEST_F(CApi, EachRequestOfAMixedBatchHasItsOwnResult) {
  Bytes data = random_bytes(kPage, 2);
  bench_.faults->fail(ENODATA, {8 * kPage, 1});
  const std::array<hr_request, 3> requests = {{
      {HR_READ, true, segment_, memory_.data(), kPage, 0},
      {HR_READ, true, segment_, memory_.data() + kPage, kPage, 8 * kPage},
      {HR_WRITE, false, segment_, data.data(), kPage, 4 * kPage},
  }};
  ASSERT_TRUE(ok(hr_submit(engine_, requests.data(), requests.size(), nullptr, &batch_)));
  EXPECT_TRUE(failed(hr_wait(batch_), HR_IO, bench_.file.path));
  EXPECT_EQ(hr_error_errno(), ENODATA);
  std::size_t size = 0;
  EXPECT_TRUE(ok(hr_batch_size(batch_, &size)));
  EXPECT_EQ(size, 3);

  const hr_result read = result(0);
  const hr_result lost = result(1);
  EXPECT_EQ(read.code, HR_OK);
  EXPECT_STREQ(read.message, "");
  EXPECT_EQ(read.bytes, kPage);
  EXPECT_STREQ(read.transport, "faulty");
  EXPECT_TRUE(read.has_crc32c);
  EXPECT_EQ(read.crc32c, reference_crc32c(bench_.file.at(0, kPage)));
  EXPECT_EQ(lost.code, HR_IO);
  EXPECT_EQ(lost.system_errno, ENODATA);
  EXPECT_THAT(lost.message, ::testing::HasSubstr(bench_.file.path));
  EXPECT_EQ(lost.bytes, 0);
  EXPECT_FALSE(lost.has_crc32c || result(2).has_crc32c);
  const Bytes stored = read_file(bench_.file.path);
  EXPECT_TRUE(same_bytes(std::span(stored).subspan(4 * kPage, kPage), data));
  hr_result beyond{};
  EXPECT_TRUE(failed(hr_batch_result(batch_, 3, &beyond), HR_OUT_OF_RANGE, "request 3"));
}

TEST_F(CApi, ABatchGoesOnAfterATimeoutAndThenItsDescriptorIsReadable) {
  start_stalled_read();
  pollfd watched{-1, POLLIN, 0};
  ASSERT_TRUE(ok(hr_batch_fd(batch_, &watched.fd)));
  for (const std::int64_t timeout_ns : {INT64_MIN, std::int64_t{0}, std::int64_t{1'000'000}}) {
    EXPECT_TRUE(failed(hr_wait_for(batch_, timeout_ns), HR_TIMED_OUT, "it goes on"));
  }
  EXPECT_FALSE(done());
  EXPECT_EQ(::poll(&watched, 1, 0), 0);
  bench_.faults->release();
  EXPECT_EQ(::poll(&watched, 1, 30'000), 1);
  EXPECT_TRUE(ok(hr_wait_for(batch_, INT64_MAX)));
  EXPECT_TRUE(all_was_read());
}

TEST_F(CApi, ACancelOrADeadlineFailsWhatWasNotSent) {
  const Stream stream = bench_.gpu->make_stream();
  bench_.gpu->block(stream);
  bench_.gpu->launch(stream, [] {});
  hr_batch_options options{HR_PRIORITY_LOW, 0, stream.handle, false, nullptr, 0};
  ASSERT_TRUE(ok(hr_read(segment_, memory_.data(), kMiB, 0, &options, &batch_)));
  EXPECT_TRUE(ok(hr_cancel(batch_)));
  EXPECT_TRUE(failed(finish(), HR_CANCELED, "canceled"));
  options = {HR_PRIORITY_LOW, 0, nullptr, false, &stream.handle, 1};
  for (const std::int64_t deadline_ns : {-1, 1'000'000}) {
    options.deadline_ns = deadline_ns;
    ASSERT_TRUE(ok(hr_read(segment_, memory_.data(), kMiB, 0, &options, &batch_)));
    EXPECT_TRUE(failed(finish(), HR_TIMED_OUT, "deadline"));
  }
  bench_.gpu->unblock(stream);
  EXPECT_TRUE(all_zero(bytes_of(memory_)));
}

TEST_F(CApi, AStreamThatWaitedSeesTheData) {
  const Stream stream = bench_.gpu->make_stream();
  const FakeMemory memory = bench_.gpu->allocate(kMiB);
  bench_.gpu->hold_copies(true);
  const hr_batch_options options{HR_PRIORITY_HIGH, 0, nullptr, false, nullptr, 0};
  ASSERT_TRUE(ok(hr_read(segment_, memory.data, kMiB, 0, &options, &batch_)));
  EXPECT_TRUE(ok(hr_wait_stream(batch_, stream.handle)));
  EXPECT_FALSE(done());
  bench_.gpu->launch(stream, [&] { std::memcpy(memory_.data(), memory.shadow.data(), kMiB); });
  bench_.gpu->hold_copies(false);
  bench_.gpu->synchronize(stream);
  EXPECT_TRUE(all_was_read());
}

TEST_F(CApi, ACallbackGetsTheFailureAndMayDestroyItsBatch) {
  bench_.faults->fail(ENOSPC);
  ASSERT_TRUE(ok(hr_write(segment_, memory_.data(), kPage, 0, nullptr, &batch_)));
  std::promise<::testing::AssertionResult> seen;
  const auto callback = [](hr_batch* batch, hr_code outcome, void* context) {
    hr_batch_destroy(batch);
    static_cast<decltype(seen)*>(context)->set_value(failed(outcome, HR_NO_SPACE, "write"));
  };
  ASSERT_TRUE(ok(hr_on_done(std::exchange(batch_, nullptr), callback, &seen)));
  EXPECT_TRUE(seen.get_future().get());
  hr_engine_destroy(std::exchange(engine_, nullptr));
}

void note_bytes(hr_batch* batch, hr_code /*outcome*/, void* bytes) {
  hr_result result{};
  EXPECT_TRUE(ok(hr_batch_result(batch, 0, &result)));
  *static_cast<std::uint64_t*>(bytes) += result.bytes;
}

TEST_F(CApi, DestroyingABatchWaitsThoughACallbackIsPending) {
  start_stalled_read();
  std::uint64_t bytes = 0;
  ASSERT_TRUE(ok(hr_on_done(batch_, note_bytes, &bytes)));
  auto destroyed = std::async(std::launch::async, hr_batch_destroy, std::exchange(batch_, nullptr));
  EXPECT_EQ(destroyed.wait_for(kMoment), std::future_status::timeout);
  bench_.faults->release();
  destroyed.get();
  EXPECT_TRUE(all_was_read());
  hr_engine_destroy(std::exchange(engine_, nullptr));
  EXPECT_EQ(bytes, kMiB);
}

TEST_F(CApi, ADetachedBatchGoesOnWithOrWithoutACallback) {
  start_stalled_read();
  std::uint64_t bytes = 0;
  ASSERT_TRUE(ok(hr_on_done(batch_, note_bytes, &bytes)));
  hr_batch_detach(batch_);
  const Buffer page(kPage);
  ASSERT_TRUE(ok(hr_read(segment_, page.data(), kPage, 0, nullptr, &batch_)));
  hr_batch_detach(std::exchange(batch_, nullptr));

  bench_.faults->release();
  hr_engine_destroy(std::exchange(engine_, nullptr));
  EXPECT_EQ(bytes, kMiB);
  EXPECT_TRUE(all_was_read());
  EXPECT_TRUE(same_bytes(bytes_of(page), bench_.file.at(0, kPage)));
}

TEST_F(CApi, AForkedChildGetsErrorsAndCanFreeItsHandles) {
  start_stalled_read();
  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_TRUE(failed(finish(), HR_INVALID_ARGUMENT, "fork"));
    EXPECT_TRUE(failed(hr_flush(segment_), HR_INVALID_ARGUMENT, "fork"));
    hr_close(segment_);
    hr_engine_destroy(engine_);
  }));
  bench_.faults->release();
  EXPECT_TRUE(ok(finish()));
  EXPECT_TRUE(all_was_read());
}

}  // namespace
}  // namespace headrace::test
