#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "headrace/engine.hpp"
#include "runtime/batch_state.hpp"
#include "runtime/domains.hpp"

namespace headrace::detail {

/// Checks a batch's requests and groups them into jobs. If any check throws, nothing has started.
class Admission {
 public:
  Admission(Runtime& runtime, const BatchOptions& options, std::size_t requests);

  void add(OpenSegment& segment, const Request& request);

  /// In place of `add`: all of the batch at once.
  void add_pieces(OpenSegment& segment, Op op, std::span<std::byte> buffer, const Pieces& pieces);

  Batch launch();

  /// In place of `launch`, for a batch of one request that is not empty.
  Explanation explain();

 private:
  /// Requests that share a segment, a kind of memory, a direction and a band of sizes.
  struct Group {
    OpenSegment* segment = nullptr;
    Domain* domain = nullptr;
    Op op = Op::read;
    Band band{};
    /// What the requests are checked against.
    std::uint64_t size = 0;
    /// Null on a volume, whose jobs stand in `member_jobs_` from `first_member` on.
    Job* job = nullptr;
    std::size_t first_member = 0;
    std::uint8_t transport = 0;
  };

  Domain& domain_of(const OpenSegment& segment, const void* memory, std::uint64_t length);
  const OwnedRange& range_around(const std::byte* address);
  Group& group_for(OpenSegment& segment, Domain& domain, Op op, std::uint64_t length) {
    const bool same = group_.segment == &segment && group_.domain == &domain && group_.op == op;
    return same && group_.band.holds(length) ? group_ : change_group(segment, domain, op, length);
  }
  Group& change_group(OpenSegment& segment, Domain& domain, Op op, std::uint64_t length);
  bool append_equal(Group& group, std::span<std::byte> buffer, const Pieces& pieces);
  void append(Group& group, std::size_t index, const Request& request);
  void share_out(const Group& group, std::size_t index);
  Job& member_job(const Group& group, std::size_t member);
  void check_closely(Group& group, std::size_t index, const Request& request) const;

  const BatchOptions& options_;
  std::shared_ptr<BatchState> batch_;
  std::size_t added_ = 0;
  /// Null for the members that no request has reached.
  std::vector<Job*> member_jobs_;

  /// The latest of each, which is nearly always the next one too, and the others.
  Group group_;
  std::map<std::tuple<OpenSegment*, Domain*, Op, std::size_t>, Group> other_groups_;
  OwnedRange range_;
  std::map<std::uintptr_t, OwnedRange> ranges_by_end_;
};

}  // namespace headrace::detail
