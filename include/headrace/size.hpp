#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace headrace {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

/// Reads a size as people type it: "4096", "4k", "4KiB", "1.5 GiB". `k`, `M` and `G` alone are
/// binary; `kB`, `MB` and `GB` are decimal. Throws `invalid_argument` for anything else.
std::uint64_t parse_size(std::string_view text);

/// A size for people to read, such as "512 B" or "1.5 GiB".
std::string format_size(std::uint64_t bytes);

}  // namespace headrace
