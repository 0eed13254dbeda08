#include <thread>

#include "capi/boundary.hpp"
#include "capi/fixture.hpp"

namespace headrace::test {
namespace {

::testing::AssertionResult invalid(hr_code actual, std::string_view text) {
  return failed(actual, HR_INVALID_ARGUMENT, text);
}

/// Calls `function` with each pointer among its arguments null in turn, but those that are already.
template <typename... Parameters>
void expect_nulls_refused(hr_code (*function)(Parameters...),
                          std::type_identity_t<Parameters>... sound) {
  const auto without = [&](auto& argument) {
    if constexpr (std::is_pointer_v<std::remove_reference_t<decltype(argument)>>) {
      if (argument == nullptr) return;
      const auto kept = std::exchange(argument, nullptr);
      EXPECT_TRUE(invalid(function(sound...), ""));
      EXPECT_THAT(hr_error_message(), ::testing::ContainsRegex("is NULL|not valid memory"));
      argument = kept;
    }
  };
  (without(sound), ...);
}

TEST_F(CApi, EveryNullArgumentIsRefusedAndNothingIsWritten) {
  ASSERT_TRUE(ok(hr_submit(engine_, nullptr, 0, nullptr, &batch_)));
  hr_buffer buffer{memory_};
  void* memory = memory_.data();
  const std::uint64_t zero = 0;
  const hr_pieces pieces{1, &zero, &zero, nullptr, 1};
  const hr_request request{HR_WRITE, false, segment_, memory, 1, 0};
  struct {
    hr_engine* engine;
    hr_registration* registration;
    hr_segment* segment;
    const hr_info* info;
    const hr_explanation* explanation;
    char* text;
    hr_batch* batch;
    hr_buffer* buffer;
    void* data;
    hr_result result;
    std::uint64_t wide;
    std::uint32_t narrow;
    int fd;
    bool flag;
  } out{};

  expect_nulls_refused(hr_engine_create, nullptr, &out.engine);
  expect_nulls_refused(hr_register, engine_, memory, 1, &out.registration);
  expect_nulls_refused(hr_open, engine_, bench_.file.path.c_str(), "r", nullptr, &out.segment);
  expect_nulls_refused(hr_segment_size, segment_, &out.wide);
  expect_nulls_refused(hr_segment_alignment, segment_, &out.narrow);
  expect_nulls_refused(hr_segment_overlaps, segment_, segment_, &out.flag);
  expect_nulls_refused(hr_segment_info, segment_, &out.info);
  expect_nulls_refused(hr_flush, segment_);
  expect_nulls_refused(hr_resize, segment_, 0);
  expect_nulls_refused(hr_discard, segment_, 0, 1);
  const char* member = bench_.file.path.c_str();
  expect_nulls_refused(hr_volume_create, member, &member, 1, nullptr);
  expect_nulls_refused(hr_read, segment_, memory, 1, 0, nullptr, &out.batch);
  expect_nulls_refused(hr_write, segment_, memory, 1, 0, nullptr, &out.batch);
  expect_nulls_refused(hr_readv, segment_, memory, 1, &pieces, nullptr, &out.batch);
  expect_nulls_refused(hr_writev, segment_, memory, 1, &pieces, nullptr, &out.batch);
  expect_nulls_refused(hr_submit, engine_, &request, 1, nullptr, &out.batch);
  expect_nulls_refused(hr_explain, engine_, &request, &out.explanation);
  expect_nulls_refused(hr_metrics_json, engine_, &out.text);
  expect_nulls_refused(hr_metrics_prometheus, engine_, &out.text);
  expect_nulls_refused(hr_wait, batch_);
  expect_nulls_refused(hr_wait_for, batch_, 0);
  expect_nulls_refused(hr_wait_stream, batch_, nullptr);
  expect_nulls_refused(hr_done, batch_, &out.flag);
  expect_nulls_refused(hr_cancel, batch_);
  const auto never = [](auto... /*arguments*/) { ADD_FAILURE(); };
  expect_nulls_refused(hr_on_done, batch_, never, nullptr);
  expect_nulls_refused(hr_batch_fd, batch_, &out.fd);
  expect_nulls_refused(hr_batch_size, batch_, &out.wide);
  expect_nulls_refused(hr_batch_result, batch_, 0, &out.result);
  expect_nulls_refused(hr_buffer_create, 1, "host", &out.buffer);
  expect_nulls_refused(hr_buffer_data, &buffer, &out.data);
  expect_nulls_refused(hr_buffer_store, &buffer, 0, &zero, 1);
  expect_nulls_refused(hr_buffer_load, &buffer, 0, &out.wide, 1);
  expect_nulls_refused(hr_parse_size, "1", &out.wide);
  expect_nulls_refused(hr_crc32c, memory, 1, &out.narrow);
  expect_nulls_refused(hr_diagnose, never, nullptr);
  EXPECT_TRUE(same_bytes(read_file(bench_.file.path), bench_.file.contents));

  hr_engine_destroy(nullptr);
  hr_unregister(nullptr);
  hr_close(nullptr);
  hr_info_destroy(nullptr);
  hr_explanation_destroy(nullptr);
  hr_text_destroy(nullptr);
  hr_batch_destroy(nullptr);
  hr_batch_detach(nullptr);
  hr_buffer_destroy(nullptr);
}

TEST_F(CApi, ABadRequestIsNamedAndNoneOfItsBatchStarts) {
  const hr_request good{HR_WRITE, false, segment_, memory_.data(), kPage, 0};
  const auto submit_with = [&](const hr_request& bad, const hr_batch_options* options = nullptr) {
    const std::array requests = {good, bad};
    return hr_submit(engine_, requests.data(), 2, options, &batch_);
  };
  EXPECT_TRUE(invalid(submit_with({7, false, segment_, good.memory, 1, kPage}), "7 of request 1"));
  EXPECT_TRUE(invalid(submit_with({}), "request 1 has no segment"));
  EXPECT_TRUE(failed(submit_with({HR_WRITE, false, segment_, good.memory, 1, kMiB}),
                     HR_OUT_OF_RANGE, "request 1"));
  const hr_batch_options options{2, 0, nullptr, false, nullptr, 0};
  EXPECT_TRUE(invalid(submit_with(good, &options), "hr_submit: the priority 2"));
  EXPECT_TRUE(invalid(hr_submit(engine_, &good, SIZE_MAX, nullptr, &batch_), "count"));

  const std::uint64_t one = 1;
  const auto write = [&](const hr_pieces& pieces) {
    return hr_writev(segment_, good.memory, kPage, &pieces, nullptr, &batch_);
  };
  EXPECT_TRUE(invalid(write({1, nullptr, &one, &one, 0}), "hr_writev: offsets is NULL"));
  EXPECT_TRUE(invalid(write({1, &one, nullptr, &one, 0}), "buffer_offsets is NULL"));
  EXPECT_TRUE(invalid(write({1, &one, &one, nullptr, 0}), "either lengths"));
  EXPECT_TRUE(invalid(write({1, &one, &one, &one, 1}), "either lengths"));
  EXPECT_EQ(batch_, nullptr);
  ASSERT_TRUE(ok(write({})));
  EXPECT_TRUE(ok(finish()));
  EXPECT_THAT(bench_.faults->seen(), ::testing::IsEmpty());
}

TEST_F(CApi, BadOptionsAreNamed) {
  hr_engine* engine = nullptr;
  const auto create = [&](const char* const* transports, std::size_t count, std::uint64_t staging) {
    hr_engine_options options{};
    options.transports = transports;
    options.transport_count = count;
    options.staging_bytes = staging;
    return hr_engine_create(&options, &engine);
  };
  const std::array<const char*, 2> names = {"pigeon", nullptr};
  EXPECT_TRUE(invalid(create(nullptr, 1, 0), "transports is NULL"));
  EXPECT_TRUE(invalid(create(names.data(), 1, 0), "pigeon"));
  EXPECT_TRUE(invalid(create(names.data(), 2, 0), "transports[1] is NULL"));
  EXPECT_TRUE(invalid(create(nullptr, 0, 5), "staging"));

  hr_segment* file = nullptr;
  const char* path = bench_.file.path.c_str();
  const hr_open_options options{0, false, false, "often"};
  EXPECT_TRUE(invalid(hr_open(engine_, path, "rw", nullptr, &file), "rw"));
  EXPECT_TRUE(invalid(hr_open(engine_, path, "r", &options, &file), "often"));
}

TEST_F(CApi, AFailureIsKeptForItsOwnThreadUntilTheNext) {
  const std::string missing = bench_.file.folder / "missing";
  hr_segment* file = nullptr;
  const hr_code code = hr_open(engine_, missing.c_str(), "r", nullptr, &file);
  std::thread([] {
    EXPECT_STREQ(hr_error_message(), "");
    EXPECT_TRUE(invalid(hr_wait(nullptr), "hr_wait: batch is NULL"));
  }).join();
  EXPECT_EQ(hr_flush(segment_), HR_OK);
  EXPECT_TRUE(failed(code, HR_NOT_FOUND, missing));
  EXPECT_EQ(hr_error_errno(), ENOENT);

  const std::string endless(100'000, 'x');
  EXPECT_TRUE(invalid(hr_open(engine_, endless.c_str(), "r", nullptr, &file), "xxx"));
}

TEST(CErrors, EveryCodeHasItsName) {
  const std::vector<std::pair<int, std::string>> names = {
      {HR_OK, "ok"},
      {HR_INVALID_ARGUMENT, "invalid_argument"},
      {HR_NOT_FOUND, "not_found"},
      {HR_PERMISSION_DENIED, "permission_denied"},
      {HR_OUT_OF_RANGE, "out_of_range"},
      {HR_MISALIGNED, "misaligned"},
      {HR_READ_ONLY, "read_only"},
      {HR_BUSY, "busy"},
      {HR_HAS_DATA, "has_data"},
      {HR_NO_SPACE, "no_space"},
      {HR_IO, "io"},
      {HR_CORRUPT, "corrupt"},
      {HR_CANCELED, "canceled"},
      {HR_TIMED_OUT, "timed_out"},
      {HR_UNREACHABLE, "unreachable"},
      {HR_UNSUPPORTED, "unsupported"},
      {HR_UNSUPPORTED + 1, "unknown"},
      {-1, "unknown"}};
  for (const auto& [code, name] : names) EXPECT_EQ(hr_code_name(code), name);
}

TEST(CErrors, NoKindOfExceptionCrosses) {
  const auto throwing = [](const auto& exception) {
    return detail::guarded("hr_f", [&](detail::Call /*call*/) {
      std::rethrow_exception(std::make_exception_ptr(exception));
    });
  };
  EXPECT_TRUE(failed(throwing(std::bad_alloc()), HR_NO_SPACE, "hr_f: out of memory"));
  EXPECT_TRUE(failed(throwing(std::logic_error("odd")), HR_IO, "hr_f: odd"));
  EXPECT_TRUE(failed(throwing(42), HR_IO, "hr_f: an exception"));
}

}  // namespace
}  // namespace headrace::test
