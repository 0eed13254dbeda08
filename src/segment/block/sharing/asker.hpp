#pragma once

#include <string>

#include "base/clock.hpp"
#include "base/fork.hpp"
#include "segment/opening.hpp"

namespace headrace::detail {

/// Gets a copy of a device's claim from a `Holder`. Anyone can take a holder's name, so it gives no
/// descriptor away, believes only a badge, and never waits long for one answer.
class Asker {
 public:
  /// `node` is this process's own node for the device.
  Asker(int node, Clock::time_point give_up, const Action& action);

  /// Asks each holder in turn. Empty if none gave it; the next round is more patient.
  UnforkedFd ask_around();

  /// Why a holder that was found was of no use. Empty if none was.
  const std::string& obstacle() const { return obstacle_; }

 private:
  /// The claim, the holder's node if that is not `node`, or nothing.
  UnforkedFd ask(std::uint64_t holder, int node);

  int node_;
  dev_t device_;
  Clock::time_point give_up_;
  const Action& action_;
  std::chrono::milliseconds patience_{20};
  std::string obstacle_;
};

}  // namespace headrace::detail
