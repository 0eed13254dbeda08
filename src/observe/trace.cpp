#include "observe/trace.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "headrace/error.hpp"
#include "headrace/size.hpp"

namespace headrace::detail {
namespace {

/// About a million requests, and as much as a browser can load.
constexpr std::uint64_t kMaxTraceBytes = kGiB;
constexpr std::string_view kStart =
    R"([{"ph":"M","name":"process_name","args":{"name":"headrace"},"pid":)";

UniqueFd open_unused(const std::filesystem::path& path) {
  for (unsigned number = 0;; ++number) {
    std::filesystem::path name = path;
    if (number > 0) name.replace_extension(fmt::format("{}{}", number, path.extension().string()));
    const std::string context = name.string() + ": cannot write a trace";
    UniqueFd file(::open(name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, DEFFILEMODE));
    if (!file) throw Error::from_errno(errno, context);
    if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) continue;

    std::array<char, kStart.size()> start{};
    const ssize_t got = ::pread(file.get(), start.data(), start.size(), 0);
    if (got > 0 && std::string_view(start.data(), got) != kStart) {
      throw Error(Code::has_data, context + ": it holds something else; name another file");
    }
    if (::ftruncate(file.get(), 0) != 0) throw Error::from_errno(errno, context);
    return file;
  }
}

}  // namespace

Trace::Trace(const std::string& path, const Log& log)
    : log_(log),
      process_(::getpid()),
      file_(open_unused(path)),
      unwritten_(fmt::format("{}{}}}", kStart, process_)) {
  write_out();
}

void Trace::add(const Span& span) {
  const std::lock_guard lock(mutex_);
  if (!file_) return;
  ++spans_;
  const auto event = [&](char phase, std::string_view name, Clock::time_point time,
                         std::string_view details = "") {
    const std::int64_t ns = Duration(time.time_since_epoch()).count();
    fmt::format_to(
        std::back_inserter(unwritten_),
        ",\n"
        R"({{"ph":"{}","cat":"io","name":"{}","id2":{{"local":"{:#x}"}},"pid":{},"tid":{},"ts":{}.{:03},"args":{{{}}}}})",
        phase, name, spans_, process_, process_, ns / 1000, ns % 1000, details);
  };
  Clock::time_point time = span.begin;
  event('b', span.name, time, span.details);
  for (const Stage& stage : span.stages) {
    if (stage.end <= time) continue;
    event('b', stage.name, std::exchange(time, stage.end));
    event('e', stage.name, time);
  }
  event('e', span.name, time);
  if (unwritten_.size() >= kMiB) write_out();
}

void Trace::flush() {
  const std::lock_guard lock(mutex_);
  write_out();
}

void Trace::close() {
  const std::lock_guard lock(mutex_);
  unwritten_ += "]\n";
  write_out();
  file_ = {};
}

void Trace::write_out() {
  const bool full = written_bytes_ + unwritten_.size() > kMaxTraceBytes;
  if (full) unwritten_ = "]\n";
  if (file_ && !unwritten_.empty() &&
      (TEMP_FAILURE_RETRY(::write(file_.get(), unwritten_.data(), unwritten_.size())) !=
           std::ssize(unwritten_) ||
       full)) {
    log_.write(LogLevel::warning,
               "the trace ends after {}: it is at its limit, or cannot be written",
               format_size(written_bytes_));
    file_ = {};
  }
  written_bytes_ += unwritten_.size();
  unwritten_.clear();
}

}  // namespace headrace::detail
