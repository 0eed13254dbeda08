#include "runtime/planner.hpp"

#include <algorithm>
#include <bit>

#include "base/align.hpp"
#include "base/radix_sort.hpp"
#include "headrace/size.hpp"
#include "runtime/domain.hpp"
#include "runtime/open_segment.hpp"
#include "runtime/pace.hpp"
#include "segment/page_cache.hpp"

namespace headrace::detail {
namespace {

/// Runs of this length gain too little from merging further to pay for a sort.
constexpr std::uint64_t kLongRunBytes = 256 * kKiB;
/// Below this, bouncing a whole run is cheaper than giving its aligned part an I/O of its own.
constexpr std::uint64_t kWorthAnIoBytes = 64 * kKiB;
/// The least that is worth waking another thread for.
constexpr std::uint64_t kMinCopyParcelBytes = 128 * kKiB;

/// The least that is worth an accelerator copy of its own.
constexpr std::uint64_t kMinOverlapBytes = 256 * kKiB;
constexpr std::size_t kLookAhead = 16;

/// Neighbouring bytes of a segment, from the cursor on.
struct Run {
  std::uint64_t length = 0;
  /// How many of the first bytes lie in memory that direct I/O can use as it is.
  std::uint64_t aligned_length = 0;
  /// It goes on beyond what the parcel has room for.
  bool clipped = false;
  Stretch first;
};

/// A small job for an accelerator is cut in a few, so that its I/O and its copies overlap.
std::uint64_t parcel_limit(const Job& job, bool in_place) {
  const std::uint64_t chunk = job.domain.budget.chunk_bytes();
  return in_place ? chunk
                  : std::min(chunk, std::max(std::bit_floor(job.bytes / 4), kMinOverlapBytes));
}

/// Fills one parcel.
class Planner {
 public:
  Planner(const JobRef& job, Cursor& cursor, const Step& step)
      : job_(*job),
        entries_(job_.batch.entries.data()),
        facts_(job_.segment->facts()),
        cache_(job_.segment->page_cache()),
        now_(cache_ != nullptr ? PageCache::tick() : 0),
        // A checksum is taken by the host.
        in_place_(step.in_place && (job_.domain.is_host || !job_.any_checksum)),
        limit_(parcel_limit(job_, in_place_)),
        io_limit_(step.leg->lanes()->urgency().must_yield(job_.batch.priority())
                      ? std::min(limit_, Pace::kYieldingParcelBytes)
                      : limit_),
        // A job of a few megabytes is spread over all the threads that copy.
        copy_bytes_(std::min(
            limit_, std::max(job_.bytes / job_.domain.workers.limit(), kMinCopyParcelBytes))),
        cursor_(cursor),
        parcel_(std::make_unique<Parcel>(job, step)) {}

  ParcelPtr fill() {
    const std::size_t expected = std::min(
        {job_.count - cursor_.position, kMaxCopyPieces, limit_ * job_.count / job_.bytes + 2});
    parcel_->pieces.reserve(expected);
    parcel_->extents.reserve(expected);
    while (cursor_.left > 0 && has_room() && add_extent()) {
    }
    return std::move(parcel_);
  }

 private:
  const Entry& entry(std::size_t position) const { return entries_[job_.request(position)]; }

  bool has_room() const {
    if (parcel_->pieces.size() == kMaxCopyPieces || used_ >= limit_) return false;
    return parcel_->copies_only
               ? used_ < copy_bytes_
               : used_ < io_limit_ && parcel_->extents.size() < kMaxTransportExtents;
  }

  /// False if the next extent belongs in another parcel. The first one always fits.
  bool add_extent() {
    const Stretch first = job_.seek(cursor_, entries_);
    // In sorted order the entries lie far apart, and other threads are waiting for the cursor.
    __builtin_prefetch(&entry(std::min(cursor_.position + kLookAhead, job_.count - 1)));
    Extent extent;
    extent.offset = facts_.base + first.offset;
    const Run run = measure(first, limit_ - used_);
    const bool shaped = shape_buffered(extent, run) || shape_direct(extent, run);
    if (!shaped) return false;

    const bool patch = job_.op == Op::write && extent.padded();
    if (extent.path != Path::copy && parcel_->extents.size() >= kMaxTransportExtents) return false;
    if ((patch || parcel_->patches) && parcel_->collides_with(extent)) return false;
    if (job_.op == Op::write && extent.path == Path::direct && cache_ != nullptr) {
      cache_->forget(extent.offset, extent.length);
    }

    if (extent.path == Path::direct) used_ = align_up(used_, facts_.memory_alignment);
    extent.chunk_offset = static_cast<std::uint32_t>(used_);
    used_ += extent.io_length();
    parcel_->staged |= extent.staged;
    parcel_->copies_only &= extent.path == Path::copy;
    parcel_->patches |= patch;
    take_pieces(extent);
    parcel_->extents.push_back(std::move(extent));
    return true;
  }

  Run measure(const Stretch& first, std::uint64_t room) const {
    Run run{.first = first};
    const std::uint64_t limit = std::min(room, cursor_.left);
    std::size_t pieces = parcel_->pieces.size();
    Cursor ahead = cursor_;
    for (Stretch next = first; next.offset == first.offset + run.length;
         next = job_.seek(ahead, entries_)) {
      const std::uint64_t length = std::min(next.length, limit - run.length);
      run.clipped = length == 0 || pieces++ == kMaxCopyPieces;
      if (run.clipped) break;
      if (run.aligned_length == run.length &&
          is_aligned(address_of(next.memory), facts_.memory_alignment)) {
        run.aligned_length += align_down(length, parcel_->step().leg->unit(Op::read));
      }
      run.length += length;
      run.clipped = length < next.length;
      ahead.advance(length);
      if (run.clipped || ahead.left == 0) break;
    }
    return run;
  }

  /// False if the run is for direct I/O.
  bool shape_buffered(Extent& extent, const Run& run) {
    const bool read = job_.op == Op::read;
    const bool has_direct = facts_.direct_fd >= 0;
    if (cache_ == nullptr || (has_direct && !read)) return false;

    const std::uint64_t length =
        parcel_->copies_only ? std::min(run.length, copy_bytes_ - used_) : run.length;
    const bool cached = cache_->knows() && cache_->holds(extent.offset, length, now_);
    if (has_direct && !cached && cache_->knows()) return false;
    const bool handed_on = in_place_ && parcel_->step().takes_cached;

    // Where the kernel does not say what is cached, large reads are spread over threads, which is
    // right if it is, and small ones go to the transport, which is right either way.
    const bool copy = cached || !read || (!cache_->knows() && job_.bytes > kMinCopyParcelBytes);
    extent.path = copy && !handed_on ? Path::copy : Path::buffered;
    extent.length = static_cast<std::uint32_t>(length);
    extent.staged = !job_.domain.is_host && !handed_on;
    extent.buffering = !has_direct ? facts_.buffering
                       : cached    ? Buffering::cached
                                   : Buffering::residency_unknown;
    parcel_->instant &= cached;
    return true;
  }

  /// False if there is no room for it.
  bool shape_direct(Extent& extent, const Run& run) const {
    const std::uint64_t unit = parcel_->step().leg->unit(job_.op);
    const std::uint64_t head = extent.offset & (unit - 1);
    const std::uint64_t start = std::min(align_up(used_, facts_.memory_alignment), io_limit_);
    const std::uint64_t room = align_down(io_limit_ - start, unit);
    std::uint64_t end = std::min(head + run.length, room);  // From the start of the first unit.
    if (run.clipped || end < head + run.length) {
      if (end < unit && !parcel_->extents.empty()) return false;
      if (end >= unit) end = align_down(end, unit);
    }

    if (job_.op == Op::write && facts_.buffered_fd >= 0) {
      // On a file, padding could make it grow, and would race with other processes.
      if (head != 0 || end < unit) {
        extent.path = Path::buffered;
        extent.buffering = Buffering::partial_page;
        extent.length = static_cast<std::uint32_t>(std::min(end, unit) - head);
        extent.staged = !in_place_;
        return true;
      }
      end = align_down(end, unit);
    }

    const std::uint64_t as_it_is = align_down(std::min(run.aligned_length, end), unit);
    const bool zero_copy =
        in_place_ && head == 0 && (as_it_is == end || as_it_is >= kWorthAnIoBytes);
    if (zero_copy) end = as_it_is;
    if (in_place_ && head != 0 && end > kWorthAnIoBytes && aligned_after(run.first, unit - head))
      end = unit;

    extent.staged = !zero_copy;
    extent.head = static_cast<std::uint32_t>(head);
    extent.length = static_cast<std::uint32_t>(end - head);
    extent.tail = static_cast<std::uint32_t>(align_up(end, unit) - end);
    return true;
  }

  /// Whether the stretch goes on in aligned memory after that many bytes.
  bool aligned_after(const Stretch& stretch, std::uint64_t bytes) const {
    return stretch.length > bytes + kWorthAnIoBytes &&
           is_aligned(address_of(stretch.memory) + bytes, facts_.memory_alignment);
  }

  void take_pieces(Extent& extent) {
    std::vector<Piece>& pieces = parcel_->pieces;
    extent.first_piece = static_cast<std::uint16_t>(pieces.size());
    for (std::uint64_t wanted = extent.length; wanted > 0;) {
      const Stretch next = job_.seek(cursor_, entries_);
      const std::uint64_t length = std::min(next.length, wanted);
      pieces.push_back({next.memory, static_cast<std::uint32_t>(length),
                        static_cast<std::uint32_t>(cursor_.position)});
      wanted -= length;
      cursor_.advance(length);
    }
    extent.piece_count = static_cast<std::uint16_t>(pieces.size() - extent.first_piece);
    parcel_->bytes += extent.length;
  }

  const Job& job_;
  const Entry* entries_;
  const StorageFacts& facts_;
  PageCache* cache_;
  std::uint32_t now_;
  bool in_place_;
  /// The most bytes in the parcel, and in one that goes to the device.
  std::uint64_t limit_;
  std::uint64_t io_limit_;
  std::uint64_t copy_bytes_;
  Cursor& cursor_;
  ParcelPtr parcel_;
  /// How much of a chunk the extents so far would fill.
  std::uint64_t used_ = 0;
};

}  // namespace

void order_for_merging(Job& job) {
  const Survey& survey = job.in_segment;
  if (survey.ascending || job.bytes / (survey.jumps + 1) >= kLongRunBytes) return;

  const Entry* entries = job.batch.entries.data();
  Table<SortKey> keys(job.count);
  for (std::size_t position = 0; position < job.count; ++position) {
    const std::uint32_t request = job.request(position);
    keys[position] = {entries[request].offset, request};
  }
  sort_keys(keys);
  job.order.resize(job.count);
  std::transform(keys.begin(), keys.end(), job.order.begin(),
                 [](const SortKey& key) { return key.index; });
}

Cut cut_parcel(const JobRef& job) {
  const std::lock_guard lock(job->cursor_mutex);
  if (job->cursor.left == 0) return {};
  ParcelPtr parcel = Planner(job, job->cursor, job->route.pick()).fill();
  return {std::move(parcel), job->cursor.left > 0};
}

std::vector<ParcelPtr> plan_again(const JobRef& job, std::span<const Piece> pieces,
                                  const Step& step) {
  const Entry& entry = job->batch.entries[job->request(pieces[0].position)];
  Cursor cursor{pieces[0].position, static_cast<std::uint64_t>(pieces[0].memory - entry.memory)};
  for (const Piece& piece : pieces) cursor.left += piece.length;
  std::vector<ParcelPtr> parts;
  while (cursor.left > 0) parts.push_back(Planner(job, cursor, step).fill());
  return parts;
}

}  // namespace headrace::detail
