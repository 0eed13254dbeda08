#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "headrace/batch.hpp"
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

 private:
  /// Requests that share a segment, a kind of memory and a direction.
  struct Group {
    OpenSegment* segment = nullptr;
    Domain* domain = nullptr;
    Op op = Op::read;
    /// What the requests are checked against.
    std::uint64_t size = 0;
    /// Null on a volume, whose jobs stand in `member_jobs_` from `first_member` on.
    Job* job = nullptr;
    std::size_t first_member = 0;
  };

  Domain& domain_of(const OpenSegment& segment, const void* memory, std::uint64_t length);
  const OwnedRange& range_around(const std::byte* address);
  Group& group_for(OpenSegment& segment, Domain& domain, Op op);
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
  std::map<std::tuple<OpenSegment*, Domain*, Op>, Group> other_groups_;
  OwnedRange range_;
  std::map<std::uintptr_t, OwnedRange> ranges_by_end_;
};

}  // namespace headrace::detail
