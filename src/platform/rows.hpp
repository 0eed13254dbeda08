#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "base/align.hpp"
#include "headrace/platform.hpp"

namespace headrace::detail {

/// Pieces of one length that follow each other in a chunk, and lie evenly spaced in memory, as one
/// page's do in the layers of a KV cache. A copy engine moves them with one command.
struct Rows {
  CopyPiece first;
  std::size_t count = 1;
  /// From the start of one to the start of the next, in memory.
  std::size_t pitch = 0;
};

/// Groups `pieces`, in order. Empty if that takes more than `limit` groups.
inline std::vector<Rows> as_rows(std::span<const CopyPiece> pieces, std::size_t limit) {
  // A copy engine is slow on shorter rows, and takes no greater pitch.
  constexpr std::size_t kMinRowBytes = 2048;
  constexpr std::size_t kMaxPitch = std::numeric_limits<std::int32_t>::max();

  std::vector<Rows> groups;
  const CopyPiece* last = nullptr;
  for (const CopyPiece& piece : pieces) {
    const std::size_t pitch =
        last != nullptr ? address_of(piece.memory) - address_of(last->memory) : 0;
    const bool follows = last != nullptr && piece.length == last->length &&
                         piece.chunk_offset == last->chunk_offset + last->length &&
                         piece.length >= kMinRowBytes && pitch >= piece.length &&
                         pitch <= kMaxPitch;
    if (follows && (groups.back().count == 1 || groups.back().pitch == pitch)) {
      ++groups.back().count;
      groups.back().pitch = pitch;
    } else if (groups.size() < limit) {
      groups.push_back({piece});
    } else {
      return {};
    }
    last = &piece;
  }
  return groups;
}

}  // namespace headrace::detail
