#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/threads.hpp"
#include "base/unique_fd.hpp"
#include "headrace/engine.hpp"
#include "platform/builtin.hpp"
#include "segment/page_cache.hpp"

namespace headrace {
namespace {

Diagnosis verdict(const char* kind, std::string_view name, const std::optional<Obstacle>& obstacle,
                  std::string found) {
  if (obstacle) return {kind, std::string(name), false, obstacle->reason, obstacle->remedy};
  return {kind, std::string(name), true, std::move(found), ""};
}

Diagnosis diagnose_cachestat() {
  const detail::UniqueFd file(::memfd_create("headrace-probe", MFD_CLOEXEC));
  std::optional<Obstacle> obstacle;
  if (!detail::PageCache(file.get(), 0, false).knows()) {
    obstacle = {
        "the kernel does not say what is cached, so cache=auto reads files through the "
        "page cache",
        "use Linux 6.5 or newer and allow cachestat in the container's seccomp profile, or "
        "open with cache=bypass"};
  }
  return verdict("system", "cachestat", obstacle, "cache=auto can tell what is cached");
}

Diagnosis diagnose_locked_memory() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return verdict("system", "memlock", {}, "unlimited");
  return {"system", "memlock", true,
          fmt::format("without CAP_IPC_LOCK, io_uring registers at most {} of buffers",
                      format_size(limit.rlim_cur)),
          "to save some CPU on larger ones, raise the limit with ulimit -l"};
}

}  // namespace

std::vector<Diagnosis> diagnose() {
  std::vector<Diagnosis> all;
  for (const auto& transport : builtin_transports()) {
    const std::optional<Obstacle> obstacle = transport->probe();
    all.push_back(
        verdict("transport", transport->name(), obstacle, obstacle ? "" : transport->describe()));
  }
  all.push_back(verdict("platform", "host", {}, fmt::format("{} CPUs", detail::usable_cpus())));
  for (const auto& platform : detail::builtin_platforms()) {
    const std::optional<Obstacle> obstacle = platform->probe();
    all.push_back(
        verdict("platform", platform->name(), obstacle, obstacle ? "" : platform->describe()));
  }
  if (std::none_of(all.begin(), all.end(), [](const Diagnosis& d) { return d.name == "cuda"; })) {
    all.push_back(verdict("platform", "cuda", detail::built_without_cuda(), ""));
  }
  all.push_back(diagnose_cachestat());
  all.push_back(diagnose_locked_memory());
  return all;
}

}  // namespace headrace
