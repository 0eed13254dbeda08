#include "cli/bench/random.hpp"

#include <algorithm>
#include <random>
#include <span>
#include <vector>

#include "headrace/size.hpp"

namespace headrace::cli {

std::uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

void fill_random(const Buffer& buffer, std::uint64_t offset, std::uint64_t length) {
  std::mt19937_64 generator(random_seed());
  std::vector<std::uint64_t> words(std::min(length, kMiB) / sizeof(std::uint64_t) + 1);
  for (std::uint64_t done = 0; done < length; done += kMiB) {
    for (std::uint64_t& word : words) word = generator();
    buffer.store(offset + done,
                 std::as_bytes(std::span(words)).first(std::min(length - done, kMiB)));
  }
}

}  // namespace headrace::cli
