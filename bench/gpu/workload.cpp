#include "gpu/workload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace headrace::bench {
namespace {

constexpr std::uint64_t kWord = sizeof(std::uint64_t);

std::uint64_t pattern_at(std::uint64_t offset) { return (offset + 1) * 0x9e3779b97f4a7c15; }

std::vector<std::uint64_t> shuffled(std::uint64_t count, std::uint64_t seed) {
  std::vector<std::uint64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), std::mt19937_64(seed));
  return numbers;
}

}  // namespace

Workload in_sequence(std::uint64_t bytes) {
  return {format_size(bytes) + " in sequence", bytes, {0}, {0}};
}

Workload at_random(std::uint64_t length, std::uint64_t bytes, std::uint64_t span) {
  Workload work{"random " + format_size(length), length, shuffled(span / length, length), {}};
  work.offsets.resize(bytes / length);
  for (std::uint64_t& offset : work.offsets) {
    offset *= length;
    work.places.push_back(work.places.size() * length);
  }
  return work;
}

Workload kv_pages(const std::string& model, std::uint64_t pieces_in_page, std::uint64_t length,
                  std::uint64_t span) {
  const std::uint64_t pages = span / (pieces_in_page * length);
  const std::vector<std::uint64_t> stored = shuffled(pages, 1);
  const std::vector<std::uint64_t> slots = shuffled(pages, 2);
  Workload work{model, length, {}, {}};
  for (std::uint64_t page = 0; page < pages / 2; ++page) {
    for (std::uint64_t piece = 0; piece < pieces_in_page; ++piece) {
      work.offsets.push_back((stored[page] * pieces_in_page + piece) * length);
      work.places.push_back((piece * pages + slots[page]) * length);
    }
  }
  return work;
}

Workload without_pattern(Workload work) {
  std::shuffle(work.places.begin(), work.places.end(), std::mt19937_64(3));
  work.name += " at random places";
  return work;
}

void write_pattern(const Segment& segment) {
  const Buffer block(64 * kMiB);
  auto* words = reinterpret_cast<std::uint64_t*>(block.data());
  for (std::uint64_t offset = 0; offset < segment.size(); offset += block.size()) {
    const std::uint64_t length = std::min(block.size(), segment.size() - offset);
    for (std::uint64_t at = 0; at < length; at += kWord)
      words[at / kWord] = pattern_at(offset + at);
    segment.write(block.data(), length, offset).wait();
  }
  segment.flush();
}

void verify(const Workload& work, const Buffer& memory) {
  const Buffer copy(*std::max_element(work.places.begin(), work.places.end()) + work.length);
  memory.load(0, {copy.data(), copy.size()});
  for (std::size_t i = 0; i < work.offsets.size(); ++i) {
    const auto* words = reinterpret_cast<const std::uint64_t*>(copy.data() + work.places[i]);
    for (std::uint64_t at = 0; at < work.length; at += kWord) {
      if (words[at / kWord] == pattern_at(work.offsets[i] + at)) continue;
      throw std::runtime_error(fmt::format("{}: wrong bytes in piece {} at {}", work.name, i, at));
    }
  }
}

}  // namespace headrace::bench
