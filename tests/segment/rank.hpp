#pragma once

#include <functional>
#include <string>

#include "segment/fixture.hpp"

namespace headrace::test {

/// A process with an engine and at most one segment, which does as it is told. Start every rank
/// before this process has threads. Each order is answered with "ok", or "code: message".
///
/// | open NAME | Opens it for writing, with `overwrite`.                                 |
/// | fill SEED | Writes `random_bytes` to all of it, in unaligned parts, and flushes.    |
/// | start     | Submits a write of one page, does not wait, and answers the transport.  |
/// | fork      | Forks a child that lives until this object is destroyed.                |
/// | close     | Closes the segment.                                                     |
class Rank {
 public:
  /// The new process runs `prepare` first.
  explicit Rank(const std::function<void()>& prepare = [] {});
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank();

  void tell(const std::string& order) const;
  std::string answer() const;
  std::string ask(const std::string& order) const {
    tell(order);
    return answer();
  }

  pid_t pid() const { return pid_; }
  /// These return once the signal has had its effect.
  void kill();
  void stop() const;

 private:
  pid_t pid_ = -1;
  detail::UniqueFd line_;
};

/// A device to share, with a folder where other nodes for it can be made.
class SharingTest : public SegmentTest {
 protected:
  void SetUp() override { make_disk(512); }
  void make_disk(std::uint32_t sector_bytes);

  /// A new node for the device.
  std::string make_node(const std::string& name, mode_t mode = 0600, uid_t owner = 0) const;

  static std::string range(const std::string& node, std::uint64_t offset, std::uint64_t size);
  /// The order to open the `index`th MiB.
  static std::string open_part(const std::string& node, std::uint64_t index) {
    return "open " + range(node, index * kMiB, kMiB);
  }

  /// Whether the kernel refuses another claim.
  bool claimed() const;

  /// Has the rank fill its range, and expects those bytes, and earlier ones, in the image.
  void expect_fills(const Rank& rank, std::uint64_t offset, std::uint64_t size = kMiB);

  std::optional<LoopDevice> disk_;
  std::optional<Mount> nodes_;
  dev_t device_ = 0;
  std::string node_;
  Bytes expected_ = Bytes(8 * kMiB);
  std::uint64_t seed_ = 0;
};

inline auto IsBusy(const std::string& why) {
  return ::testing::AllOf(::testing::StartsWith("busy: "), ::testing::HasSubstr(why));
}

}  // namespace headrace::test
