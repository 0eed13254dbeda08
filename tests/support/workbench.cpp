#include "support/workbench.hpp"

#include <algorithm>
#include <stdexcept>
#include <thread>

namespace headrace::test {
namespace {

EngineOptions with(std::shared_ptr<Transport> transport, EngineOptions options) {
  options.extra_transports.push_back(std::move(transport));
  return options;
}

}  // namespace

bool eventually(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

std::shared_ptr<Transport> builtin_transport(std::string_view name) {
  for (const auto& transport : builtin_transports()) {
    if (name.empty() ? !transport->probe() : transport->name() == name) return transport;
  }
  throw std::invalid_argument("no such transport: " + std::string(name));
}

Buffer random_buffer(std::uint64_t size, std::uint64_t seed) {
  Buffer buffer(size);
  buffer.store(0, random_bytes(size, seed));
  return buffer;
}

::testing::AssertionResult all_zero(std::span<const std::byte> bytes) {
  return same_bytes(bytes, Bytes(bytes.size()));
}

std::string_view outcome(const Result& result) {
  return result.ok() ? "ok" : to_string(result.error->code());
}

std::size_t count_outcomes(const Batch& batch, std::string_view wanted) {
  const std::vector<Result> results = batch.results();
  return std::count_if(results.begin(), results.end(),
                       [&](const Result& result) { return outcome(result) == wanted; });
}

RandomFile::RandomFile(std::uint64_t size, std::uint64_t seed, const std::filesystem::path& parent)
    : folder(parent), contents(random_bytes(size, seed)) {
  write_file(path, contents);
  drop_from_cache(path);
}

Workbench::Workbench(std::uint64_t size, EngineOptions options)
    : file(size),
      faults(std::make_shared<FaultyTransport>(builtin_transport())),
      engine(with(faults, std::move(options))),
      segment(engine.open(file.path, Mode::read_write, {.cache = Cache::bypass})) {}

SpacedPages::SpacedPages(const Segment& segment, Op op, std::uint64_t count, std::uint64_t offset)
    : memory(count * kPage) {
  for (std::uint64_t i = 0; i < count; ++i) {
    requests.push_back(
        {op, false, &segment, memory.data() + i * kPage, kPage, offset + 2 * i * kPage});
  }
}

::testing::AssertionResult SpacedPages::match(std::span<const std::byte> stored) const {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    auto verdict = same_bytes(page(i), stored.subspan(requests[i].offset, kPage));
    if (!verdict) return verdict << " in request " << i;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace headrace::test
