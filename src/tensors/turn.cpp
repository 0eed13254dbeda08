#include "tensors/turn.hpp"

#include <fmt/core.h>

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <set>

#include "base/fork.hpp"

namespace headrace::detail::tensors {
namespace {

std::string place_of(std::string_view name) {
  namespace fs = std::filesystem;
  const SegmentName parsed = SegmentName::parse(name);
  std::error_code left_to_open;
  const fs::path path = fs::weakly_canonical(fs::absolute(parsed.path), left_to_open);
  return fmt::format("{}:{}", parsed.offset, path.string());
}

}  // namespace

struct Turn::Table {
  ProcessMark owner;
  std::mutex mutex;
  std::condition_variable released;
  std::set<std::string> taken;
};

/// A forked child starts a new one, as the threads that would give up its turns are gone.
Turn::Table& Turn::table() {
  static std::atomic<Table*> current = nullptr;
  Table* seen = current;
  if (seen != nullptr && !seen->owner.forked()) return *seen;
  auto fresh = std::make_unique<Table>();
  return current.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
}

Turn::Turn(std::string_view name, Interrupter& interrupter) : place_(place_of(name)) {
  const auto take = [this] { return table_.taken.insert(place_).second; };
  while (true) {
    interrupter.check();
    std::unique_lock lock(table_.mutex);
    if (table_.released.wait_for(lock, Interrupter::kPeriod, take)) return;
  }
}

Turn::~Turn() {
  if (table_.owner.forked()) return;
  const std::lock_guard lock(table_.mutex);
  table_.taken.erase(place_);
  table_.released.notify_all();
}

}  // namespace headrace::detail::tensors
