#include "runtime/work_queue.hpp"

#include <algorithm>
#include <optional>

namespace headrace::detail {
namespace {

constexpr unsigned kParcelsPerTurn = 32;
constexpr unsigned kMaxPassedOver = 16;

}  // namespace

void WorkQueue::push(ParcelPtr parcel, bool with_job) {
  Level& level = level_of(parcel->job());
  if (with_job) level.jobs.push_back(parcel->job_ref());
  level.parcels.push_back(std::move(parcel));
  size_ += with_job ? 2 : 1;
}

void WorkQueue::put_back(ParcelPtr parcel) {
  Level& level = level_of(parcel->job());
  level.parcels.push_front(std::move(parcel));
  ++size_;
}

WorkQueue::Work WorkQueue::next(Priorities allowed) {
  std::bitset<6> waiting;
  std::optional<std::size_t> chosen;
  for (std::size_t line = 0; line < waiting.size(); ++line) {
    const Level& level = levels_[line / 2];
    if (line % 2 == 0 ? level.parcels.empty() : level.jobs.empty()) continue;
    if (allowed[line / 2] && (waiting.none() || passed_over_[line] >= kMaxPassedOver))
      chosen = line;
    waiting.set(line);
  }
  if (!chosen) return {};
  for (std::size_t line = 0; line < waiting.size(); ++line) {
    passed_over_[line] = waiting[line] && line != chosen ? passed_over_[line] + 1 : 0;
  }

  Level& level = levels_[*chosen / 2];
  if (*chosen % 2 == 0) {
    Work work{std::move(level.parcels.front())};
    level.parcels.pop_front();
    --size_;
    return work;
  }
  if (++level.served > kParcelsPerTurn) {
    level.served = 1;
    level.jobs.push_back(std::move(level.jobs.front()));
    level.jobs.pop_front();
  }
  return {.job = level.jobs.front()};
}

bool WorkQueue::remove(const Job& job) {
  Level& level = level_of(job);
  const auto found = std::ranges::find(level.jobs, &job, &JobRef::get);
  if (found == level.jobs.end()) return false;
  if (found == level.jobs.begin()) level.served = 0;
  level.jobs.erase(found);
  --size_;
  return true;
}

void WorkQueue::drop_stopped() {
  for (Level& level : levels_) {
    size_ -= std::erase_if(level.parcels, [](const ParcelPtr& parcel) {
      if (!parcel->batch().stopped()) return false;
      parcel->fail(parcel->batch().stop_reason());
      parcel->finish();
      return true;
    });
  }
}

}  // namespace headrace::detail
