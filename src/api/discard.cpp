#include <fmt/core.h>

#include <algorithm>

#include "base/align.hpp"
#include "base/pages.hpp"
#include "headrace/segment.hpp"
#include "runtime/open_segment.hpp"
#include "segment/opening.hpp"

namespace headrace {
namespace {

void check_discard(detail::OpenSegment& segment, std::uint64_t offset, std::uint64_t length) {
  const detail::Activity::Ticket ticket = segment.enter(Op::read);
  segment.require_writable("discard");
  const detail::StorageFacts& facts = segment.facts();
  const detail::Action action(facts.name,
                              fmt::format("discard {} bytes at offset {}", length, offset));
  if (const std::uint64_t size = segment.current_size(); !detail::fits(offset, length, size)) {
    action.refuse(Code::out_of_range, fmt::format("its size is {} bytes", size));
  }
  if (segment.strict_alignment() && length != 0 &&
      !detail::is_aligned(offset | length, facts.alignment)) {
    action.refuse(
        Code::misaligned,
        fmt::format("both must be multiples of {}, as strict_alignment requires", facts.alignment));
  }
}

}  // namespace

void Segment::discard(std::uint64_t offset, std::uint64_t length) const {
  detail::OpenSegment& segment = state();
  check_discard(segment, offset, length);

  const std::uint32_t unit = segment.facts().write_unit;
  const std::uint64_t end = offset + length;
  const std::uint64_t units_begin = std::min(end, detail::align_up(offset, unit));
  const std::uint64_t units_end = std::max(units_begin, detail::align_down(end, unit));
  segment.discard_units(units_begin, units_end - units_begin);
  if (units_end - units_begin == length) return;

  // Parts of a unit go as ordinary writes, which are kept apart from writes to the rest of it.
  const std::shared_ptr<std::byte> zeros = detail::map_pages(unit);
  const Batch head = write(zeros.get(), units_begin - offset, offset);
  write(zeros.get(), end - units_end, units_end).wait();
  head.wait();
}

}  // namespace headrace
