#include "base/task_thread.hpp"

#include "base/threads.hpp"

namespace headrace::detail {

void TaskThread::start() {
  const std::lock_guard lock(queue_->mutex);
  start_locked();
}

void TaskThread::start_locked() {
  if (thread_.joinable() || queue_->stopping) return;
  thread_ = start_thread(name_, [queue = queue_] { queue->run(); });
}

TaskThread::Ticket TaskThread::post(Task task, Clock::time_point due) {
  std::unique_lock lock(queue_->mutex);
  const Ticket ticket{due, ++queue_->posted};
  if (queue_->stopping) {
    lock.unlock();
    task();
    return ticket;
  }
  start_locked();
  queue_->tasks.emplace(ticket, std::move(task));
  if (due < queue_->alarm) queue_->changed.notify_one();
  return ticket;
}

void TaskThread::withdraw(const Ticket& ticket) {
  std::unique_lock lock(queue_->mutex);
  const auto task = queue_->tasks.extract(ticket);
  lock.unlock();  // What the task owns is destroyed outside the lock.
}

void TaskThread::stop() {
  std::unique_lock lock(queue_->mutex);
  queue_->stopping = true;
  queue_->changed.notify_one();
  std::thread thread = std::move(thread_);
  lock.unlock();
  if (!thread.joinable()) return;
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else {
    thread.join();
  }
}

void TaskThread::Queue::run() {
  std::unique_lock lock(mutex);
  while (!stopping || !tasks.empty()) {
    const Clock::time_point due = tasks.empty() ? kNever : tasks.begin()->first.first;
    if (stopping || due <= Clock::now()) {
      auto task = tasks.extract(tasks.begin());
      lock.unlock();
      task.mapped()();
      task = {};
      lock.lock();
      continue;
    }
    alarm = due;
    changed.wait_until(lock, due);
    alarm = {};
  }
}

}  // namespace headrace::detail
