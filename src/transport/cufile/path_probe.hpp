#pragma once

// Which way cuFile takes. It registers files and moves their bytes in compatibility mode too, so
// only its statistics tell.

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "headrace/transport.hpp"
#include "transport/cufile/library.hpp"

namespace headrace::detail::cufile {

/// Whether the kernel has either of the two ways for a drive to reach a GPU.
bool kernel_has_direct_path();

/// Whether the library has found one.
bool library_has_direct_path(const Library& library);

struct ReadCounts {
  std::uint64_t total = 0;
  std::uint64_t peer_to_peer = 0;
  std::uint64_t nvidia_fs = 0;
  std::uint64_t posix = 0;
};

/// Room for what `cuFileGetStatsL3` writes, with plenty to spare.
using Statistics = std::array<std::uint64_t, 4096>;

/// The sums over all GPUs.
ReadCounts count_reads(const Statistics& statistics, int version);

/// What the counts before and after a read say of it. Empty if they do not add up, as they would
/// not in a release with another layout.
std::optional<DirectPath> path_between(const ReadCounts& before, const ReadCounts& after);

/// Reads the file's first bytes into memory of its own on that GPU.
DirectPath trace_read(const Library& library, void* file, int device);

}  // namespace headrace::detail::cufile
