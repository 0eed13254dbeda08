#include "segment/block/claim.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>
#include <thread>

#include "base/align.hpp"
#include "segment/block/sharing/asker.hpp"
#include "segment/block/users.hpp"

namespace headrace::detail {
namespace {

using namespace std::chrono_literals;

// A claim or a lock outlives its owner for a moment: by some 40 ms in a killed process's io_uring,
// and in a child that is on its way to `exec`.
constexpr auto kPatienceForTheUnseen = 1000ms;
constexpr auto kPatienceForAWriter = 100ms;
// Ranks start together, on a busy machine, and the first has the claim before it can answer.
constexpr auto kPatienceForAHolder = 2000ms;

/// The first result of `attempt` that is true, or the last one.
template <typename Attempt>
auto retry(Clock::time_point give_up, const Attempt& attempt) {
  while (true) {
    auto result = attempt();
    if (result || Clock::now() >= give_up) return result;
    std::this_thread::sleep_for(5ms);
  }
}

/// Empty if the device is busy.
UnforkedFd try_claim(int found, int flags, const Action& action) {
  UnforkedFd claimed(reopen(found, flags | O_EXCL));
  if (!claimed && errno != EBUSY) action.fail(errno);
  return claimed;
}

void refuse_kernel_users(dev_t device, const Action& action) {
  const std::vector<std::string> users = kernel_users(device);
  if (!users.empty()) action.refuse(Code::busy, fmt::format("{}", fmt::join(users, "; ")), EBUSY);
}

std::string explain(const ProcessUsers& users) {
  const std::string claimed = "another owner has claimed it";
  if (!users.writers.empty()) return fmt::format("{}: {}", claimed, fmt::join(users.writers, "; "));
  std::string why = claimed + ", such as a process or a mount in another container";
  for (const std::string& reader : users.readers) why += "; " + reader;
  return why;
}

UnforkedFd claim_alone(int found, int flags, std::string_view advice, const Action& action) {
  const auto attempt = [&] { return try_claim(found, flags, action); };
  if (UnforkedFd claimed = attempt()) return claimed;

  const dev_t device = status_of(found, action).st_rdev;
  refuse_kernel_users(device, action);
  const ProcessUsers users = process_users(device);
  const auto patience = users.writers.empty() ? kPatienceForTheUnseen : kPatienceForAWriter;
  if (UnforkedFd claimed = retry(time_after(patience), attempt)) return claimed;
  action.refuse(Code::busy, fmt::format("{}{}", explain(users), advice), EBUSY);
}

/// Read-only, so that a copy of it lets nobody write.
UnforkedFd claim_or_join(int found, const Action& action) {
  if (UnforkedFd claimed = try_claim(found, O_RDONLY, action)) return claimed;

  const dev_t device = status_of(found, action).st_rdev;
  refuse_kernel_users(device, action);
  const Clock::time_point give_up = time_after(kPatienceForAHolder);
  Asker asker(found, give_up, action);
  UnforkedFd claimed = retry(give_up, [&] {
    UnforkedFd copy = asker.ask_around();
    return copy ? std::move(copy) : try_claim(found, O_RDONLY, action);
  });
  if (claimed) return claimed;
  std::string why = asker.obstacle();
  if (why.empty()) {
    why =
        "to share it, all must open ranges of the same device or partition, in one network "
        "namespace";
  }
  action.refuse(Code::busy, fmt::format("{}; {}", explain(process_users(device)), why), EBUSY);
}

}  // namespace

Claim::Claim(const Opening& opening, int found, int flags) {
  const SegmentName& name = opening.parsed;
  const auto page_bytes = static_cast<std::uint32_t>(::getpagesize());
  if (name.offset == 0 && !name.size) {
    fd_ = claim_alone(found, flags, "", opening.action);
  } else if ((flags & O_DIRECT) == 0 &&
             !is_aligned(name.offset | name.size.value_or(0), page_bytes)) {
    // The page cache writes whole pages back, and would undo a neighbour's direct writes.
    const std::string advice = fmt::format(
        "; with cache=use, a range shares its device only if it is in whole pages of {} bytes",
        page_bytes);
    fd_ = claim_alone(found, flags, advice, opening.action);
  } else {
    holder_.emplace(claim_or_join(found, opening.action), opening.action);
    fd_ = UnforkedFd(reopen(holder_->claim(), flags));
    opening.action.check(fd_.get());
  }
}

Claim::~Claim() { unlock_all(fd_.get()); }

void Claim::reserve(ByteRange range, const Action& action) const {
  if (!holder_) return;
  if (range.offset + range.size > kLockSpan) {
    action.refuse(Code::unsupported, "a range must end within the device's first EiB");
  }
  const auto lock = [&](int fd, LockSpace space, Duration patience) {
    return retry(time_after(patience), [&] {
      if (try_lock(fd, in_space(space, range))) return true;
      if (errno != EAGAIN) action.fail(errno);
      return false;
    });
  };
  if (!lock(holder_->locker(), LockSpace::owned, kPatienceForAWriter)) {
    const auto taken = write_lock_in(fd_.get(), in_space(LockSpace::owned, range));
    const std::string which =
        taken ? fmt::format("?offset={}&size={}", taken->offset % kLockSpan, taken->size) : "one";
    std::vector<std::string> why =
        process_users(status_of(fd_.get(), action).st_rdev, fd_.get()).writers;
    why.insert(why.begin(), fmt::format("the range overlaps {} that is in use", which));
    action.refuse(Code::busy, fmt::format("{}", fmt::join(why, "; ")), EBUSY);
  }
  if (!lock(fd_.get(), LockSpace::written, kPatienceForTheUnseen)) {
    action.refuse(Code::busy,
                  "the device has yet to finish a dead process's writes to the range, or another "
                  "program has locked it; try again",
                  EBUSY);
  }
}

}  // namespace headrace::detail
