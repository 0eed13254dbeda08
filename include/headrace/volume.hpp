#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace headrace {

struct VolumeOptions {
  /// The bytes that go to one member before the next has its turn. Zero joins them end to end.
  std::uint64_t stripe = 0;
  /// Allows replacing a descriptor that is there.
  bool overwrite = false;
};

/// Writes a descriptor, atomically and durably, that makes one segment of existing files and
/// devices, and returns that segment's name, `volume:///...`. It records each member's length and
/// identity, and changes no member.
///
/// A joined volume uses all of each member. A striped one uses as many whole stripes of each as
/// the smallest has.
std::string create_volume(const std::filesystem::path& descriptor,
                          const std::vector<std::string>& members,
                          const VolumeOptions& options = {});

}  // namespace headrace
