#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "transport/direct_storage/registrations.hpp"

namespace headrace::detail {

/// Moves slices through a vendor's library: small pieces in batches, and large ones by blocking
/// calls. Any thread may call it.
class Mover {
 public:
  Mover(Vendor& vendor, Registrations& registrations)
      : vendor_(vendor), limits_(vendor.limits()), registrations_(registrations) {}

  /// Returns once the library has let go of all of their memory.
  void move(std::span<Slice* const> slices);

 private:
  /// Gives how many of the first operations it has done.
  std::size_t move_some(std::span<Operation> operations);
  bool move_as_batch(std::span<Operation> operations);

  Vendor& vendor_;
  const VendorLimits limits_;
  Registrations& registrations_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<VendorBatch>> spare_batches_;
};

}  // namespace headrace::detail
