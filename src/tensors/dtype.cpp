#include <array>

#include "headrace/safetensors.hpp"

namespace headrace::safetensors {
namespace {

struct Facts {
  std::string_view name;
  unsigned bits;
};

/// In the order of `Dtype`.
constexpr auto kFacts = std::to_array<Facts>({
    {"BOOL", 8},        {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"U8", 8},
    {"I8", 8},          {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8},
    {"F8_E5M2FNUZ", 8}, {"I16", 16},    {"U16", 16},    {"F16", 16},    {"BF16", 16},
    {"I32", 32},        {"U32", 32},    {"F32", 32},    {"C64", 64},    {"F64", 64},
    {"I64", 64},        {"U64", 64},
});
static_assert(kFacts.size() == static_cast<std::size_t>(Dtype::u64) + 1);

}  // namespace

std::string_view to_string(Dtype dtype) { return kFacts.at(static_cast<std::size_t>(dtype)).name; }

unsigned bits_of(Dtype dtype) { return kFacts.at(static_cast<std::size_t>(dtype)).bits; }

std::optional<Dtype> find_dtype(std::string_view name) {
  for (std::size_t i = 0; i < kFacts.size(); ++i) {
    if (kFacts[i].name == name) return static_cast<Dtype>(i);
  }
  return std::nullopt;
}

std::optional<std::uint64_t> bytes_of(Dtype dtype, const Shape& shape) {
  std::uint64_t count = 1;
  for (const std::uint64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count)) return std::nullopt;
  }
  if (__builtin_mul_overflow(count, bits_of(dtype), &count) || count % 8 != 0) return std::nullopt;
  return count / 8;
}

}  // namespace headrace::safetensors
