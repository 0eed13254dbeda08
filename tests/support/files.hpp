#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::test {

using Bytes = std::vector<std::byte>;

/// The same bytes for the same seed.
Bytes random_bytes(std::size_t size, std::uint64_t seed);

/// Plain buffered I/O that does not go through Headrace.
Bytes read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::span<const std::byte> data);

/// Writes back and evicts a file's pages.
void drop_from_cache(const std::filesystem::path& path);

/// A new folder that is removed with all that is in it.
class TempDir {
 public:
  /// By default it is in /var/tmp, which is on a disk even where /tmp is not.
  explicit TempDir(const std::filesystem::path& parent = "/var/tmp");
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace headrace::test
