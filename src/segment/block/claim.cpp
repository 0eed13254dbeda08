#include "segment/block/claim.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "segment/block/users.hpp"

namespace headrace::detail {
namespace {

using namespace std::chrono_literals;

// A claim outlives its owner for a moment: by some 40 ms in a killed process's io_uring, and in a
// child that is on its way to `exec`.
constexpr auto kPatienceForTheUnseen = 1000ms;
constexpr auto kPatienceForAWriter = 100ms;

/// Empty if the device stays busy for all of `patience`.
UniqueFd try_claim(int found, int flags, std::chrono::milliseconds patience, const Action& action) {
  const auto give_up = std::chrono::steady_clock::now() + patience;
  while (true) {
    UniqueFd claimed = reopen(found, flags | O_EXCL);
    if (!claimed && errno != EBUSY) action.fail(errno);
    if (claimed || std::chrono::steady_clock::now() >= give_up) return claimed;
    std::this_thread::sleep_for(5ms);
  }
}

std::string explain(const ProcessUsers& users) {
  const std::string claimed = "another owner has claimed it";
  if (!users.writers.empty()) return fmt::format("{}: {}", claimed, fmt::join(users.writers, "; "));
  std::string why = claimed + ", such as a process or a mount in another container";
  for (const std::string& reader : users.readers) why += "; " + reader;
  return why;
}

}  // namespace

UniqueFd claim_device(int found, int flags, const Action& action) {
  if (UniqueFd claimed = try_claim(found, flags, 0ms, action)) return claimed;

  const dev_t device = status_of(found, action).st_rdev;
  if (const std::vector<std::string> users = kernel_users(device); !users.empty()) {
    action.refuse(Code::busy, fmt::format("{}", fmt::join(users, "; ")), EBUSY);
  }
  const ProcessUsers users = process_users(device);
  const auto patience = users.writers.empty() ? kPatienceForTheUnseen : kPatienceForAWriter;
  if (UniqueFd claimed = try_claim(found, flags, patience, action)) return claimed;
  action.refuse(Code::busy, explain(users), EBUSY);
}

}  // namespace headrace::detail
