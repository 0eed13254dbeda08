#pragma once

#include <cstdint>

#include "headrace/transport.hpp"
#include "runtime/parcel.hpp"

namespace headrace::detail {

/// One slice of an extent, and the rules for trying again until all of it has moved.
class Transfer : public Slice {
 public:
  /// The extent's own I/O.
  Transfer(Parcel& parcel, Extent& extent, std::span<iovec> its_memory);

  /// The read of a sector that the extent writes only in part, at `at` in the descriptor.
  Transfer(Parcel& parcel, Extent& extent, iovec& sector, std::uint64_t at);

  Parcel& parcel() const { return *parcel_; }

  /// Takes `result`. True if the slice has been moved on and must be submitted again. Otherwise it
  /// is over, and the extent has an error unless every byte was moved.
  bool resume() { return result < needed_ && resume_short(); }

 private:
  bool resume_short();
  void consume(std::uint64_t bytes);
  void fail();

  Parcel* parcel_;
  Extent* extent_;
  /// The padding at the end of a file does not exist, so this may be less than the memory holds.
  std::int64_t needed_;
  unsigned fruitless_tries_ = 0;
};

}  // namespace headrace::detail
