#include "headrace/segment.hpp"

#include "runtime/admission.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/runtime.hpp"

namespace headrace {
namespace {

Batch submit_one(detail::OpenSegment& segment, const Request& request,
                 const BatchOptions& options) {
  detail::Admission admission(segment.runtime(), options, 1);
  admission.add(segment, request);
  return admission.launch();
}

Batch submit_pieces(detail::OpenSegment& segment, Op op, const void* buffer, std::uint64_t size,
                    const Pieces& pieces, const BatchOptions& options) {
  detail::Admission admission(segment.runtime(), options, pieces.offsets.size());
  admission.add_pieces(segment, op, {static_cast<std::byte*>(const_cast<void*>(buffer)), size},
                       pieces);
  return admission.launch();
}

}  // namespace

Segment::Segment(std::shared_ptr<detail::OpenSegment> state) : state_(std::move(state)) {}

Segment& Segment::operator=(Segment&& other) noexcept {
  const Segment replaced(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Segment::~Segment() {
  close();
  if (state_ && state_->runtime().process().forked()) detail::abandon_after_fork(std::move(state_));
}

const std::string& Segment::name() const { return state().facts().name; }

std::uint64_t Segment::size() const { return state().size(); }

std::uint32_t Segment::alignment() const { return state().facts().alignment; }

SegmentInfo Segment::info() const { return state().info(); }

bool Segment::overlaps(const Segment& other) const {
  const auto others = other.state().footprint();
  for (const auto& [ours, our_size] : state().footprint()) {
    for (const auto& [theirs, their_size] : others) {
      if (ours.same_medium(theirs) &&
          std::max(ours.offset, theirs.offset) <
              std::min(ours.offset + our_size, theirs.offset + their_size)) {
        return true;
      }
    }
  }
  return false;
}

Batch Segment::read(void* memory, std::uint64_t length, std::uint64_t offset,
                    const BatchOptions& options) const {
  return submit_one(state(), Read(*this, memory, length, offset), options);
}

Batch Segment::write(const void* memory, std::uint64_t length, std::uint64_t offset,
                     const BatchOptions& options) const {
  return submit_one(state(), Write(*this, memory, length, offset), options);
}

Batch Segment::readv(void* buffer, std::uint64_t buffer_size, const Pieces& pieces,
                     const BatchOptions& options) const {
  return submit_pieces(state(), Op::read, buffer, buffer_size, pieces, options);
}

Batch Segment::writev(const void* buffer, std::uint64_t buffer_size, const Pieces& pieces,
                      const BatchOptions& options) const {
  return submit_pieces(state(), Op::write, buffer, buffer_size, pieces, options);
}

void Segment::flush() const { state().flush(); }

void Segment::resize(std::uint64_t size) const { state().resize(size); }

void Segment::close() const {
  if (state_ && !state_->runtime().process().forked()) state_->close();
}

detail::OpenSegment& Segment::state() const {
  if (!state_) throw Error(Code::invalid_argument, "the segment handle was moved from");
  state_->runtime().process().check();
  return *state_;
}

}  // namespace headrace
