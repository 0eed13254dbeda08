#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "base/unique_fd.hpp"
#include "observe/log.hpp"

namespace headrace::detail {

/// A file in the Trace Event format, which Perfetto opens. Any thread may call it.
class Trace {
 public:
  struct Stage {
    std::string_view name;
    Clock::time_point end;
  };

  /// A request, or of a large one the part that one parcel had.
  struct Span {
    std::string_view name;
    /// The members of a JSON object.
    std::string details;
    Clock::time_point begin;
    /// Each begins where the one before it ended.
    std::span<const Stage> stages;
  };

  /// If another engine is writing `path`, it takes the first free one of `name.1.json` and so on.
  Trace(const std::string& path, const Log& log);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() { close(); }

  std::uint64_t next_batch_number() { return ++batches_; }

  void add(const Span& span);

  /// Writes out what was added. The format needs no end, so the file is whole after this.
  void flush();
  void close();

 private:
  void write_out();

  const Log& log_;
  const int process_;
  std::atomic<std::uint64_t> batches_ = 0;

  std::mutex mutex_;
  UniqueFd file_;
  std::string unwritten_;
  std::uint64_t spans_ = 0;
  std::uint64_t written_bytes_ = 0;
};

}  // namespace headrace::detail
