#include "runtime/admission.hpp"

#include <fmt/core.h>

#include <limits>
#include <numeric>

#include "base/align.hpp"
#include "runtime/explain.hpp"
#include "runtime/gate.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/overlap.hpp"
#include "runtime/planner.hpp"
#include "runtime/runtime.hpp"
#include "runtime/scheduler.hpp"

namespace headrace::detail {
namespace {

constexpr std::size_t kMaxRequests = std::numeric_limits<std::uint32_t>::max();

[[noreturn]] void refuse(Code code, const OpenSegment& segment, std::string_view why) {
  throw Error(code, fmt::format("{}: {}", segment.facts().name, why));
}

void list_in_order(Job& job, std::size_t index) {
  if (job.order.empty()) {  // So far it was the whole batch.
    job.order.resize(job.count);
    std::iota(job.order.begin(), job.order.end(), 0U);
  }
  job.order.push_back(static_cast<std::uint32_t>(index));
}

inline void enrol(Job& job, std::size_t index, Span span, bool checksum) {
  if (job.count != index) list_in_order(job, index);
  job.any_checksum |= checksum;
  job.bytes += span.length;
  ++job.count;
  if (span.length > 0) job.in_segment.add(span.offset, span.length);
}

}  // namespace

Admission::Admission(Runtime& runtime, const BatchOptions& options, std::size_t requests)
    : options_(options) {
  runtime.require_usable();
  if (requests > kMaxRequests) {
    throw Error(Code::invalid_argument,
                fmt::format("a batch holds at most {} requests, not {}", kMaxRequests, requests));
  }
  batch_ = std::make_shared<BatchState>(runtime.shared_from_this(), options);
  batch_->entries.resize(requests);
  if (Trace* trace = runtime.trace()) batch_->number = trace->next_batch_number();
  // The checks of a smaller batch take no time to speak of, so its clock may start after them.
  if (batch_->number != 0 || (requests > kMaxTransportExtents && runtime.meters().enabled())) {
    batch_->submitted = Clock::now();
  }
}

void Admission::add(OpenSegment& segment, const Request& request) {
  Group& group = group_for(segment, domain_of(segment, request.memory, request.length), request.op,
                           request.length);
  append(group, added_++, request);
}

void Admission::add_pieces(OpenSegment& segment, Op op, std::span<std::byte> buffer,
                           const Pieces& pieces) {
  const std::size_t count = pieces.offsets.size();
  const bool one_length = pieces.lengths.size() == 1;
  if (pieces.buffer_offsets.size() != count || (!one_length && pieces.lengths.size() != count)) {
    refuse(Code::invalid_argument, segment,
           fmt::format("{} offsets, {} lengths and {} buffer offsets do not match: give one of "
                       "each for every piece, or a single length",
                       count, pieces.lengths.size(), pieces.buffer_offsets.size()));
  }
  Domain& domain = domain_of(segment, buffer.data(), buffer.size());
  Group& first = group_for(segment, domain, op, pieces.lengths.empty() ? 0 : pieces.lengths[0]);
  const bool done = one_length && append_equal(first, buffer, pieces);
  for (std::size_t i = 0; i < count && !done; ++i) {
    const std::uint64_t length = pieces.lengths[one_length ? 0 : i];
    const std::uint64_t at = pieces.buffer_offsets[i];
    if (!fits(at, length, buffer.size())) [[unlikely]] {
      refuse(
          Code::out_of_range, segment,
          fmt::format("piece {}, {} bytes at buffer offset {}, does not fit a buffer of {} bytes",
                      i, length, at, buffer.size()));
    }
    append(group_for(segment, domain, op, length), i,
           {op, false, nullptr, buffer.data() + at, length, pieces.offsets[i]});
  }
  for (Job& job : batch_->jobs) job.one_buffer = true;
}

/// The common case, in a loop that keeps all in registers. False if it needs a closer look.
bool Admission::append_equal(Group& group, std::span<std::byte> buffer, const Pieces& pieces) {
  const std::uint64_t length = pieces.lengths[0];
  if (group.job == nullptr || group.segment->strict_alignment() || length == 0 ||
      length > std::min(group.size, buffer.size())) {
    return false;
  }
  const std::span<const std::uint64_t> offsets = pieces.offsets;
  const std::span<const std::uint64_t> places = pieces.buffer_offsets;
  const std::optional<Survey> in_segment = Survey::of_equal(offsets, length, 0, group.size);
  const std::optional<Survey> in_memory =
      Survey::of_equal(places, length, address_of(buffer.data()), buffer.size());
  if (!in_segment || !in_memory) return false;

  Entry entry{nullptr, 0, length, 0, Buffering::none, options_.checksum, group.op, group.transport};
  Entry* entries = batch_->entries.data();
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    entry.memory = buffer.data() + places[i];
    entry.offset = offsets[i];
    entries[i] = entry;
  }
  batch_->in_memory = *in_memory;
  Job& job = *group.job;
  job.in_segment = *in_segment;
  job.count = offsets.size();
  job.bytes = length * job.count;
  job.any_checksum = options_.checksum;
  return true;
}

Batch Admission::launch() {
  batch_->jobs.remove_if([](const Job& job) { return job.bytes == 0; });
  refuse_overlaps(*batch_);
  for (Job& job : batch_->jobs) order_for_merging(job);
  Gate gate = record_gate(*batch_, options_);

  if (batch_->number != 0) batch_->checked = Clock::now();
  batch_->arm(options_.deadline);
  if (gate.empty()) {
    start(batch_);
  } else {
    start_after(std::move(gate), batch_);
  }
  return Batch(std::move(batch_));
}

Explanation Admission::explain() {
  // A volume's first job is the last in the list.
  Job* first = nullptr;
  for (Job& job : batch_->jobs) first = &job;
  return explain_job({batch_, first});
}

Domain& Admission::domain_of(const OpenSegment& segment, const void* memory, std::uint64_t length) {
  const std::uintptr_t begin = address_of(memory);
  if ((memory == nullptr && length > 0) || begin + length < begin) {
    refuse(Code::invalid_argument, segment,
           fmt::format("{} bytes at address {} are not valid memory", length, memory));
  }
  const auto* bytes = static_cast<const std::byte*>(memory);
  Domain& domain = *range_around(bytes).domain;
  // An allocator may have mapped one buffer in several parts.
  while (!domain.is_host && begin + length > range_.end) {
    const std::uint64_t held = range_.end - begin;
    if (range_around(bytes + held).domain == &domain) continue;
    refuse(Code::invalid_argument, segment,
           fmt::format("{} bytes at address {} run past the end of their {} allocation, which has "
                       "{} from there",
                       length, memory, domain.platform->name(), held));
  }
  return domain;
}

const OwnedRange& Admission::range_around(const std::byte* address) {
  const std::uintptr_t at = address_of(address);
  if (range_.begin <= at && at < range_.end) return range_;
  if (range_.domain != nullptr) ranges_by_end_.try_emplace(range_.end, range_);
  const auto known = ranges_by_end_.upper_bound(at);
  const bool hit = known != ranges_by_end_.end() && known->second.begin <= at;
  return range_ = hit ? known->second : batch_->runtime().domains().locate(address);
}

Admission::Group& Admission::change_group(OpenSegment& segment, Domain& domain, Op op,
                                          std::uint64_t length) {
  const Band& band = batch_->runtime().rules().band_of(length);
  if (group_.segment != nullptr) {
    other_groups_[{group_.segment, group_.domain, group_.op, group_.band.index}] = group_;
    const auto known = other_groups_.find({&segment, &domain, op, band.index});
    if (known != other_groups_.end()) return group_ = known->second;
  }
  if (&segment.runtime() != &batch_->runtime()) {
    refuse(Code::invalid_argument, segment, "the segment was opened by another engine");
  }
  Activity::Ticket ticket = segment.enter(op);
  if (op == Op::write) segment.require_writable("write");
  // A write must not grow a file that somebody has shrunk, while a read would only fail later.
  group_ = {&segment, &domain, op, band,
            op == Op::write ? segment.current_size() : segment.known_size()};
  if (const Layout* layout = segment.layout()) {
    group_.first_member = member_jobs_.size();
    member_jobs_.resize(member_jobs_.size() + layout->shares().size());
  } else {
    group_.job = &batch_->jobs.emplace_front(*batch_, segment.shared_from_this(), nullptr,
                                             segment.router().route(domain, band), domain, op,
                                             std::move(ticket));
    group_.transport = group_.job->first_choice.index();
  }
  return group_;
}

inline void Admission::append(Group& group, std::size_t index, const Request& request) {
  if (!fits(request.offset, request.length, group.size) || group.segment->strict_alignment())
      [[unlikely]] {
    check_closely(group, index, request);
  }
  const bool checksum = request.checksum || options_.checksum;
  batch_->entries[index] = {static_cast<std::byte*>(request.memory),
                            request.offset,
                            request.length,
                            0,
                            Buffering::none,
                            checksum,
                            request.op,
                            group.transport};
  if (request.length > 0) batch_->in_memory.add(address_of(request.memory), request.length);
  if (group.job == nullptr) return share_out(group, index);
  enrol(*group.job, index, {request.offset, request.length}, checksum);
}

void Admission::share_out(const Group& group, std::size_t index) {
  Entry& entry = batch_->entries[index];
  bool first = true;
  group.segment->layout()->visit_members(entry.offset, entry.length, [&](std::size_t member) {
    Job& job = member_job(group, member);
    enrol(job, index, job.span_of(entry), entry.checksum);
    if (std::exchange(first, false)) entry.transport = job.first_choice.index();
  });
}

Job& Admission::member_job(const Group& group, std::size_t member) {
  Job*& job = member_jobs_[group.first_member + member];
  if (job != nullptr) return *job;
  OpenSegment& volume = *group.segment;
  const Share& share = volume.layout()->shares()[member];
  Activity::Ticket ticket = volume.enter(group.op);
  std::shared_ptr<OpenSegment> segment = volume.member(member);
  const Route& route = segment->router().route(*group.domain, group.band);
  job = &batch_->jobs.emplace_front(*batch_, std::move(segment), &share, route, *group.domain,
                                    group.op, std::move(ticket));
  if (group.op == Op::write && job->segment->current_size() < share.length) {
    refuse(Code::out_of_range, volume,
           fmt::format("cannot write: its member {} has shrunk below {} bytes",
                       job->segment->facts().name, share.length));
  }
  return *job;
}

void Admission::check_closely(Group& group, std::size_t index, const Request& request) const {
  OpenSegment& segment = *group.segment;
  const auto refuse_request = [&](Code code, std::string_view why) {
    refuse(code, segment,
           fmt::format("cannot {} {} bytes at offset {}{}: {}",
                       request.op == Op::read ? "read" : "write", request.length, request.offset,
                       batch_->entries.size() > 1 ? fmt::format(" (request {})", index) : "", why));
  };
  if (!fits(request.offset, request.length, group.size)) group.size = segment.current_size();
  if (!fits(request.offset, request.length, group.size)) {
    const bool growable = request.op == Op::write && segment.facts().kind == SegmentKind::file;
    refuse_request(Code::out_of_range, fmt::format("its size is {} bytes{}", group.size,
                                                   growable ? "; resize it first" : ""));
  }
  if (!segment.strict_alignment() || request.length == 0) return;

  const StorageFacts& facts = segment.facts();
  const auto require = [&](const char* what, std::uint64_t value, std::uint32_t alignment,
                           bool hex) {
    if (is_aligned(value, alignment)) return;
    refuse_request(
        Code::misaligned,
        fmt::format("the {} {} is not a multiple of {}, as strict_alignment requires", what,
                    hex ? fmt::format("{:#x}", value) : std::to_string(value), alignment));
  };
  require("offset", request.offset, facts.alignment, false);
  require("length", request.length, facts.alignment, false);
  require("address", address_of(request.memory), facts.memory_alignment, true);
}

}  // namespace headrace::detail
