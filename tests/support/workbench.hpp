#pragma once

// For tests of the runtime. A program that uses it links `headrace::testing`.

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "headrace/headrace.hpp"
#include "headrace/testing/bytes.hpp"
#include "headrace/testing/faulty_transport.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace headrace::test {

using headrace::testing::FaultyTransport;
using headrace::testing::reference_crc32c;
using headrace::testing::same_bytes;
using namespace std::chrono_literals;

inline constexpr std::uint64_t kPage = 4 * kKiB;

/// Long enough for a wrong step to show. No test fails because it is too short.
inline constexpr auto kMoment = 30ms;
/// Only a hang takes this long.
inline constexpr auto kPatience = 30s;

/// Whether `condition` comes true within `kPatience`.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

/// The built-in transport of that name, or with no name the best that works here.
std::shared_ptr<Transport> builtin_transport(std::string_view name = "");

inline std::span<std::byte> bytes_of(const Buffer& buffer) {
  return {buffer.data(), buffer.size()};
}
Buffer random_buffer(std::uint64_t size, std::uint64_t seed);
::testing::AssertionResult all_zero(std::span<const std::byte> bytes);

/// The code of the request's error, or "ok".
std::string_view outcome(const Result& result);
/// How many of the batch's requests have that outcome.
std::size_t count_outcomes(const Batch& batch, std::string_view wanted);

/// A file of random bytes that is not cached, in a folder of its own.
struct RandomFile {
  explicit RandomFile(std::uint64_t size, std::uint64_t seed = 1,
                      const std::filesystem::path& parent = "/var/tmp");

  /// Part of what the file held at first.
  std::span<const std::byte> at(std::uint64_t offset, std::uint64_t length) const {
    return std::span(contents).subspan(offset, length);
  }

  TempDir folder;
  std::string path = folder / "data.bin";
  Bytes contents;
};

/// A random file that is open for writing, with all of its direct I/O on a `FaultyTransport`.
struct Workbench {
  explicit Workbench(std::uint64_t size = kMiB, EngineOptions options = {});

  RandomFile file;
  std::shared_ptr<FaultyTransport> faults;
  Engine engine;
  Segment segment;
};

/// Requests for every other page from `offset` on, which therefore cannot be merged. Their memory
/// starts out as zeros.
struct SpacedPages {
  SpacedPages(const Segment& segment, Op op, std::uint64_t count, std::uint64_t offset = 0);

  std::span<const std::byte> page(std::size_t index) const {
    return bytes_of(memory).subspan(index * kPage, kPage);
  }
  /// Whether each page of memory equals its place in `stored`.
  ::testing::AssertionResult match(std::span<const std::byte> stored) const;

  Buffer memory;
  std::vector<Request> requests;
};

}  // namespace headrace::test
