#include "runtime/open_segment.hpp"

#include <fmt/core.h>

#include "runtime/runtime.hpp"

namespace headrace::detail {

OpenSegment::OpenSegment(std::shared_ptr<Runtime> runtime, std::shared_ptr<Storage> storage,
                         bool strict_alignment)
    : runtime_(std::move(runtime)),
      storage_(std::move(storage)),
      facts_(storage_->facts()),
      page_cache_(storage_->page_cache()),
      strict_alignment_(strict_alignment),
      known_size_(storage_->size()) {
  const Layout* layout = storage_->layout();
  if (layout == nullptr) {
    router_ = std::make_unique<Router>(*runtime_, facts_, known_size_);
    return;
  }
  layout_ = *layout;
  try {
    for (std::size_t index = 0; index < layout->shares().size(); ++index) {
      members_.push_back(std::make_unique<OpenSegment>(runtime_, storage_->member(index), false));
    }
  } catch (...) {
    for (const auto& member : members_) member->close();
    throw;
  }
}

std::vector<std::pair<Location, std::uint64_t>> OpenSegment::footprint() {
  if (!layout_) return {{facts_.location, size()}};
  std::vector<std::pair<Location, std::uint64_t>> parts;
  parts.reserve(members_.size());
  for (const Share& share : layout_->shares()) {
    parts.emplace_back(members_[parts.size()]->facts_.location, share.length);
  }
  return parts;
}

Activity::Ticket OpenSegment::enter(Op op) {
  // In this order, `close` either sees the ticket or is seen here.
  Activity::Ticket ticket = (op == Op::read ? reads_ : writes_).enter();
  require_open();
  return ticket;
}

std::uint64_t OpenSegment::current_size() {
  const std::uint64_t ceiling = ceiling_;
  const std::uint64_t size = storage_->size();
  if (size != known_size_) known_size_ = size;
  return std::min(size, ceiling);
}

std::uint64_t OpenSegment::size() {
  const Activity::Ticket ticket = reads_.enter();
  return closed_ ? known_size() : current_size();
}

SegmentInfo OpenSegment::info() {
  const Activity::Ticket ticket = enter(Op::read);
  SegmentInfo info;
  info.name = facts_.name;
  info.kind = facts_.kind;
  info.size = current_size();
  info.alignment = facts_.alignment;
  info.memory_alignment = facts_.memory_alignment;
  info.direct_io = facts_.direct_fd >= 0;
  const Route& route = router().main_route();
  info.transport = route.pick().leg->transport().name();
  info.route = router().verdicts(route);
  if (layout_) {
    for (const Share& share : layout_->shares()) {
      info.members.push_back(members_[info.members.size()]->info());
      info.members.back().size = share.length;
    }
  }
  storage_->describe(info);
  return info;
}

void OpenSegment::flush() {
  writes_.drain();
  const std::lock_guard lock(control_);
  require_open();
  if (!facts_.writable) return;
  try {
    if (!flush_failure_) storage_->flush();
  } catch (const Error& error) {
    flush_failure_ = error;
  }
  if (flush_failure_) throw Error(*flush_failure_);
}

void OpenSegment::resize(std::uint64_t size) {
  const std::lock_guard lock(control_);
  require_open();
  require_writable("resize");
  if (facts_.kind == SegmentKind::file && size < storage_->size()) {
    ceiling_ = size;
    drain();
  }
  try {
    storage_->resize(size);
  } catch (...) {
    ceiling_ = kNoCeiling;
    throw;
  }
  known_size_ = size;
  ceiling_ = kNoCeiling;
}

void OpenSegment::discard_units(std::uint64_t offset, std::uint64_t length) {
  drain();
  const Activity::Ticket ticket = enter(Op::write);
  if (length != 0) storage_->discard(offset, length);
}

void OpenSegment::close() {
  const std::lock_guard lock(control_);
  if (closed_.exchange(true)) return;
  drain();
  for (const auto& member : members_) member->close();
  if (router_) router_->close();
  storage_.reset();
  runtime_->segment_closed(*this);
}

void OpenSegment::require_writable(std::string_view action) const {
  if (facts_.writable) return;
  throw Error(Code::read_only, fmt::format("{}: cannot {}: it is open read-only; open it with mode "
                                           "r+",
                                           facts_.name, action));
}

void OpenSegment::require_open() const {
  if (closed_) throw Error(Code::invalid_argument, facts_.name + ": the segment is closed");
}

void OpenSegment::drain() {
  writes_.drain();
  reads_.drain();
}

}  // namespace headrace::detail
