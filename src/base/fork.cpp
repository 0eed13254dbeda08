#include "base/fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "headrace/error.hpp"

namespace headrace::detail {
namespace {

struct ForkWatch {
  std::atomic<unsigned> generation = 0;
  std::mutex mutex;
  std::vector<int> descriptors;
};

ForkWatch& watch();

void start_child() {
  ++watch().generation;
  for (const int fd : watch().descriptors) ::close(fd);
  watch().descriptors.clear();
  watch().mutex.unlock();
}

ForkWatch& watch() {
  // Never destroyed: engines may still be running while the process exits.
  static ForkWatch* const instance = [] {
    ::pthread_atfork([] { watch().mutex.lock(); }, [] { watch().mutex.unlock(); }, start_child);
    return new ForkWatch;
  }();
  return *instance;
}

}  // namespace

ProcessMark::ProcessMark() : generation_(watch().generation) {}

bool ProcessMark::forked() const {
  return generation_ != watch().generation.load(std::memory_order_relaxed);
}

void ProcessMark::check() const {
  if (forked()) {
    throw Error(Code::invalid_argument,
                "this engine was made before a fork and cannot be used in the child: make a new "
                "engine there");
  }
}

CloseOnFork::CloseOnFork(int fd) : fd_(fd) {
  const std::lock_guard lock(watch().mutex);
  watch().descriptors.push_back(fd);
}

CloseOnFork::~CloseOnFork() {
  const std::lock_guard lock(watch().mutex);
  std::erase(watch().descriptors, fd_);
}

}  // namespace headrace::detail
