#pragma once

#include <optional>

#include "gpu/race.hpp"
#include "gpu/workload.hpp"

namespace headrace::bench {

/// The link's ceiling: one copy of 1 GiB from pinned memory into `gpu`.
Runner pinned_copy(const Buffer& gpu);

/// The cores' ceiling, at its best thread count and chunk size: threads that `pread` the workload
/// into pinned chunks and copy each chunk to the GPU whole, without scattering it.
Runner bare_pipeline(int fd, const Workload& work, const Buffer& gpu);

/// `cuFileRead` into a registered buffer, at its best thread count, or the batch API if that is
/// allowed and faster. Empty, with the reason printed, if cuFile is not installed or refuses the
/// file.
std::optional<Runner> cufile_read(int fd, const Workload& work, const Buffer& gpu,
                                  bool batches_too = false);

/// Races a run of square matrix products while `load` runs again and again, against the same alone.
void race_beside_product(const Runner& load, int side);

}  // namespace headrace::bench
