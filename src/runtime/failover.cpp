#include "runtime/failover.hpp"

#include "runtime/planner.hpp"
#include "runtime/runtime.hpp"
#include "runtime/scheduler.hpp"

namespace headrace::detail {

void retry_failures(Parcel& parcel) {
  const Step& step = parcel.step();
  bool any_failed = false;
  // The kernel would merge neighbours again, and fail them together, so they go one by one.
  ParcelPtr chain;
  for (Extent& extent : parcel.extents) {
    if (!extent.error || extent.split) continue;
    any_failed = true;
    if (parcel.batch().stopped()) break;
    const Step* next = extent.transport_at_fault ? parcel.job().route.after(step) : nullptr;
    if (next != nullptr) {
      step.leg->rest(extent.error->what());
      if (Meter* meter = step.leg->meter()) ++(*meter)[parcel.op()].fallbacks;
    } else if (extent.piece_count == 1) {
      parcel.batch().runtime().log().write(LogLevel::warning, "{}", extent.error->what());
      continue;
    }
    extent.split = true;
    parcel.bytes -= extent.length;
    const std::span<const Piece> pieces = parcel.pieces_of(extent);
    const std::size_t at_once = next != nullptr ? pieces.size() : 1;
    for (std::size_t first = 0; first < pieces.size(); first += at_once) {
      for (ParcelPtr& part : plan_again(parcel.job_ref(), pieces.subspan(first, at_once),
                                        next != nullptr ? *next : step)) {
        if (next != nullptr || part->copies_only) {
          hand_over(std::move(part), false);
        } else {
          part->successor = std::exchange(chain, nullptr);
          chain = std::move(part);
        }
      }
    }
  }
  if (chain) hand_over(std::move(chain), false);
  if (!any_failed && !parcel.copies_only) step.leg->worked();
}

}  // namespace headrace::detail
