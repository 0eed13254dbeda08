// Gives large requests to the transport by a rule, and shows them fail over when it breaks.
// Usage: routed FILE, where FILE is new and on a disk.

#include <cstring>
#include <headrace/headrace.hpp>
#include <iostream>

#include "plain_transport.hpp"

namespace {

using headrace::kKiB;
using headrace::kMiB;

bool run(const char* path) {
  const auto plain = std::make_shared<example::PlainTransport>();
  const headrace::Engine engine({
      .extra_transports = {plain},
      .routes = {{.min_size = 64 * kKiB, .transports = {"plain", "posix"}},
                 {.transports = {"posix"}}},
  });
  const headrace::Segment file = engine.open(path, headrace::Mode::create,
                                             {.size = 2 * kMiB, .cache = headrace::Cache::bypass});

  const headrace::Buffer data(kMiB);
  for (std::size_t i = 0; i < kMiB; ++i) data.data()[i] = static_cast<std::byte>(i % 251);
  const headrace::Batch writes =
      engine.submit({headrace::Write(file, data.data(), kMiB, 0),
                     headrace::Write(file, data.data(), 4 * kKiB, kMiB)});
  writes.wait();
  std::cout << "In one batch, 1 MiB went through " << writes.result(0).transport
            << " and 4 KiB through " << writes.result(1).transport << ".\n";

  plain->unplug();
  const headrace::Buffer copy(kMiB);
  const headrace::Read read(file, copy.data(), kMiB, 0);
  const headrace::Batch reads = engine.submit({read});
  reads.wait();
  std::cout << "Unplugged, 1 MiB went through " << reads.result(0).transport << ".\n";
  for (const headrace::RouteChoice& choice : engine.explain(read).route) {
    const std::string& why_not = choice.passed_over_because;
    std::cout << "  " << choice.transport << ": " << (why_not.empty() ? "chosen" : why_not) << '\n';
  }
  return std::memcmp(copy.data(), data.data(), kMiB) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: routed FILE\n";
    return 2;
  }
  try {
    const bool same = run(argv[1]);
    std::cout << (same ? "The copy is identical.\n" : "The copy differs.\n");
    return same ? 0 : 1;
  } catch (const headrace::Error& error) {
    std::cerr << to_string(error.code()) << ": " << error.what() << '\n';
    return 1;
  }
}
