#pragma once

// A volume's descriptor as text. docs/volumes.md gives the two formats.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::detail {

inline constexpr std::size_t kMaxMembers = 256;

struct MemberEntry {
  /// A segment's name, which is not a volume's.
  std::string segment;
  /// How much of it the volume uses, from its start.
  std::uint64_t length = 0;
  /// What its identity has to be. Empty if any will do.
  std::string id{};
  /// Where it stands in the descriptor. Zero if there is none yet.
  unsigned line = 0;
  /// `segment` is a path, which may be a file's or a device's.
  bool either_kind = false;
};

struct Descriptor {
  /// Zero if the members are joined.
  std::uint64_t stripe = 0;
  std::vector<MemberEntry> members;

  /// Reads Headrace's format, or Mooncake's as `host` sees it. The result makes a valid `Layout`.
  /// Errors name the line.
  static Descriptor parse(const std::string& text, std::string_view host);

  /// In Headrace's format.
  std::string text() const;
};

}  // namespace headrace::detail
