#pragma once

#include "capi/handles.hpp"
#include "headrace/headrace.h"
#include "staging/staging_bench.hpp"

namespace headrace::test {

/// For `EXPECT_TRUE`: whether a call that has just returned `actual` did so with this message.
inline ::testing::AssertionResult failed(hr_code actual, hr_code expected, std::string_view text) {
  const std::string_view message = hr_error_message();
  return ::testing::AssertionResult(actual == expected && message.find(text) != message.npos)
         << hr_code_name(actual) << ": " << message;
}

inline ::testing::AssertionResult ok(hr_code actual) { return failed(actual, HR_OK, ""); }

/// Handles to a random file on a faulty transport, and to an engine that knows a fake accelerator.
class CApi : public ::testing::Test {
 protected:
  ~CApi() override {
    bench_.faults->release();
    hr_batch_destroy(batch_);
    hr_close(segment_);
    hr_engine_destroy(engine_);
  }

  /// Waits for `batch_`, and destroys it.
  hr_code finish() {
    const hr_code outcome = hr_wait(batch_);
    hr_batch_destroy(std::exchange(batch_, nullptr));
    return outcome;
  }

  hr_result result(std::size_t index = 0) const {
    hr_result found{};
    EXPECT_TRUE(ok(hr_batch_result(batch_, index, &found)));
    return found;
  }

  bool done() const {
    bool ended = false;
    EXPECT_TRUE(ok(hr_done(batch_, &ended)));
    return ended;
  }

  /// Makes `batch_` a read of all of the file, which the device keeps until `release`.
  void start_stalled_read() {
    bench_.faults->hold();
    ASSERT_TRUE(ok(hr_read(segment_, memory_.data(), kMiB, 0, nullptr, &batch_)));
    ASSERT_TRUE(bench_.faults->await_held());
  }

  ::testing::AssertionResult all_was_read() const {
    return same_bytes(bytes_of(memory_), bench_.file.contents);
  }

  StagingBench bench_;
  hr_engine* engine_ = new hr_engine{std::move(bench_.engine)};
  hr_segment* segment_ = new hr_segment{std::move(bench_.segment)};
  Buffer memory_{kMiB};
  hr_batch* batch_ = nullptr;
};

}  // namespace headrace::test
