#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/loop_device.hpp"
#include "support/media.hpp"

namespace headrace::test {

void write_text(const std::filesystem::path& path, std::string_view text);

struct TestMember {
  std::uint64_t length = 0;
  /// Zero for a file.
  std::uint32_t sector_bytes = 0;
};

/// A descriptor, and new members that are a little longer than it says. It works out where bytes
/// lie by itself, and reaches them without Headrace.
class TestVolume {
 public:
  /// Throws `unsupported` if a member is a device and this process can make none.
  TestVolume(std::vector<TestMember> members, std::uint64_t stripe);

  std::string name() const { return "volume://" + folder_ / "volume.json"; }
  /// The file that holds a member's bytes.
  const std::string& image(std::size_t member) const { return images_.at(member); }

  void store(std::span<const std::byte> contents) const;
  /// Also checks that nothing was written past a member's length.
  Bytes load() const;

 private:
  /// Calls `visit` with a member, an offset in it, an offset in the volume and a length.
  template <class Visit>
  void visit_runs(const Visit& visit) const;

  TempDir folder_;
  std::vector<TestMember> members_;
  std::uint64_t stripe_;
  std::vector<std::unique_ptr<LoopDevice>> devices_;
  std::vector<std::string> images_;
};

/// Files and devices with both sector sizes: four in stripes, or with a `stripe` of zero, five
/// joined at odd lengths.
MediumFactory volume_medium(std::uint64_t stripe);

}  // namespace headrace::test
