#include "runtime/job_queue.hpp"

#include <algorithm>

#include "runtime/batch_state.hpp"

namespace headrace::detail {
namespace {

constexpr unsigned kParcelsPerTurn = 32;
constexpr unsigned kMaxPassedOver = 16;

}  // namespace

void JobQueue::push(JobRef job) {
  Level& level = level_of(*job);
  level.jobs.push_back(std::move(job));
  ++size_;
}

JobRef JobQueue::next() {
  std::size_t chosen = 0;
  while (levels_.at(chosen).jobs.empty()) ++chosen;
  for (std::size_t lower = chosen + 1; lower < levels_.size(); ++lower) {
    if (!levels_[lower].jobs.empty() && ++levels_[lower].passed_over > kMaxPassedOver) {
      chosen = lower;
    }
  }
  Level& level = levels_[chosen];
  level.passed_over = 0;
  if (++level.served > kParcelsPerTurn) {
    level.served = 1;
    level.jobs.push_back(std::move(level.jobs.front()));
    level.jobs.pop_front();
  }
  return level.jobs.front();
}

bool JobQueue::remove(const Job& job) {
  Level& level = level_of(job);
  const auto found = std::find_if(level.jobs.begin(), level.jobs.end(),
                                  [&](const JobRef& queued) { return queued.get() == &job; });
  if (found == level.jobs.end()) return false;
  if (found == level.jobs.begin()) level.served = 0;
  level.jobs.erase(found);
  --size_;
  return true;
}

JobQueue::Level& JobQueue::level_of(const Job& job) {
  return levels_[static_cast<std::size_t>(job.batch.priority())];
}

}  // namespace headrace::detail
