// Saves the scattered pages of a KV cache to a new file in one call, and restores them in another.
// Usage: kv_pages FILE [host|cuda]

#include <algorithm>
#include <headrace/headrace.hpp>
#include <iostream>
#include <vector>

namespace {

constexpr std::uint64_t kPageBytes = 16 * headrace::kKiB;
constexpr std::uint64_t kPages = 64;

bool save_and_restore(const char* path, const char* where) {
  // The pages lie end to end in the file, and in every third slot of the pool.
  const headrace::Buffer pool(3 * kPages * kPageBytes, where);
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> slots;
  std::vector<std::byte> expected(pool.size());
  for (std::uint64_t page = 0; page < kPages; ++page) {
    offsets.push_back(page * kPageBytes);
    slots.push_back(3 * page * kPageBytes);
    std::fill_n(&expected[slots.back()], kPageBytes, static_cast<std::byte>(page + 1));
  }
  pool.store(0, expected);
  const headrace::Pieces pieces{offsets, {&kPageBytes, 1}, slots};

  const headrace::Engine engine;
  const auto file = engine.open(path, headrace::Mode::create, {.size = kPages * kPageBytes});
  file.writev(pool.data(), pool.size(), pieces, {.priority = headrace::Priority::low}).wait();
  file.flush();

  std::vector<std::byte> found(pool.size());
  pool.store(0, found);
  const headrace::Batch batch = file.readv(pool.data(), pool.size(), pieces);
  batch.wait();
  std::cout << "Restored " << batch.size() << " pages through " << batch.result(0).transport
            << '\n';
  pool.load(0, found);
  return found == expected;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    std::cerr << "usage: kv_pages FILE [host|cuda]\n";
    return 2;
  }
  try {
    const bool same = save_and_restore(argv[1], argc == 3 ? argv[2] : "host");
    std::cout << (same ? "The copy is identical.\n" : "The copy differs.\n");
    return same ? 0 : 1;
  } catch (const headrace::Error& error) {
    std::cerr << to_string(error.code()) << ": " << error.what() << '\n';
    return 1;
  }
}
