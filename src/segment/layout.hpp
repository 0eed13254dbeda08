#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace headrace::detail {

/// The bytes of a volume that one member holds, in order: `length` in all, in runs of `run` that
/// start at `first` and lie `period` apart. So any range of the volume is one range of the member.
struct Share {
  std::uint64_t first = 0;
  std::uint64_t run = 0;
  std::uint64_t period = 0;
  std::uint64_t length = 0;

  /// How many of the member's bytes lie before this offset in the volume.
  std::uint64_t before(std::uint64_t offset) const {
    const std::uint64_t past = offset - std::min(offset, first);
    if (run == length) return std::min(length, past);
    return std::min(length, past / period * run + std::min(past % period, run));
  }

  /// Where in the volume the byte at this offset in the member lies.
  std::uint64_t place(std::uint64_t offset) const {
    return first + (offset < run ? offset : offset / run * period + offset % run);
  }

  /// The bytes from this offset in the member to the end of their run.
  std::uint64_t left_in_run(std::uint64_t offset) const {
    return run - (offset < run ? offset : offset % run);
  }
};

/// How a volume's bytes are spread over its members.
class Layout {
 public:
  /// With a `stripe` of zero the members are joined. Otherwise the lengths are equal, and multiples
  /// of it. None is zero, and their sum does not overflow.
  Layout(std::span<const std::uint64_t> lengths, std::uint64_t stripe) : stripe_(stripe) {
    for (const std::uint64_t length : lengths) {
      shares_.push_back(
          stripe == 0 || lengths.size() == 1
              ? Share{size_, length, length, length}
              : Share{shares_.size() * stripe, stripe, lengths.size() * stripe, length});
      size_ += length;
    }
  }

  std::uint64_t size() const { return size_; }
  std::uint64_t stripe() const { return stripe_; }
  const std::vector<Share>& shares() const { return shares_; }

  /// Calls `visit` once with the index of each member that holds some of a range, starting with the
  /// one that holds its first byte. The range lies within the volume.
  template <class Visit>
  void visit_members(std::uint64_t offset, std::uint64_t length, const Visit& visit) const {
    if (length == 0) return;
    if (shares_.size() == 1) return visit(0);
    const std::uint64_t first = run_at(offset);
    const std::uint64_t runs = run_at(offset + length - 1) - first + 1;
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(runs, shares_.size()); ++i) {
      visit(static_cast<std::size_t>((first + i) % shares_.size()));
    }
  }

 private:
  /// Counts the runs of all members, in the order of the volume.
  std::uint64_t run_at(std::uint64_t offset) const {
    if (stripe_ != 0) return offset / stripe_;
    const auto after = std::partition_point(
        shares_.begin(), shares_.end(), [&](const Share& share) { return share.first <= offset; });
    return after - shares_.begin() - 1;
  }

  std::uint64_t stripe_;
  std::uint64_t size_ = 0;
  std::vector<Share> shares_;
};

}  // namespace headrace::detail
