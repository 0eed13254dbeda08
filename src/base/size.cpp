#include "headrace/size.hpp"

#include <fmt/core.h>

#include <charconv>
#include <optional>

#include "headrace/error.hpp"

namespace headrace {
namespace {

constexpr std::string_view kPrefixes = "KMGTPE";

[[noreturn]] void refuse(std::string_view text, std::string_view why) {
  throw Error(Code::invalid_argument, fmt::format("'{}' is not a size: {}", text, why));
}

/// Removes from `text` the characters of `set` that it begins with, and returns them.
std::string_view take(std::string_view& text, std::string_view set) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(set));
  text.remove_prefix(taken.size());
  return taken;
}

std::optional<std::uint64_t> bytes_in_unit(std::string_view typed) {
  std::string unit(typed);
  for (char& c : unit) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  if (unit.empty() || unit == "B" || unit == "BYTE" || unit == "BYTES") return 1;

  const std::size_t power = kPrefixes.find(unit[0]);
  const std::string suffix = unit.substr(1);
  const bool binary = suffix.empty() || suffix == "I" || suffix == "IB";
  if (power == std::string_view::npos || (!binary && suffix != "B")) return std::nullopt;
  std::uint64_t bytes = 1;
  for (std::size_t i = 0; i <= power; ++i) bytes *= binary ? 1024 : 1000;
  return bytes;
}

/// `unit` times 0.`digits`, rounded down. Long multiplication keeps it exact for any length.
std::uint64_t fraction_of(std::uint64_t unit, std::string_view digits) {
  std::uint64_t carry = 0;
  for (; !digits.empty(); digits.remove_suffix(1)) {
    carry = (static_cast<std::uint64_t>(digits.back() - '0') * unit + carry) / 10;
  }
  return carry;
}

}  // namespace

std::uint64_t parse_size(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  constexpr std::string_view kDigits = "0123456789";
  std::string_view rest = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  take(rest, kBlanks);
  if (rest.starts_with('-')) refuse(text, "it cannot be negative");
  const std::string_view whole = take(rest, kDigits);
  const std::string_view point = take(rest, ".");
  const std::string_view fraction = take(rest, kDigits);
  take(rest, kBlanks);

  if (rest.starts_with(',')) refuse(text, "a comma is ambiguous; write 1500 or 1.5k");
  if (rest.size() == 2 && kPrefixes.find(rest[0]) != std::string_view::npos && rest[1] == 'b') {
    refuse(text, fmt::format("{0}b could mean bits; write {0}iB or {0}B", rest[0]));
  }
  const std::optional<std::uint64_t> unit = bytes_in_unit(rest);
  if (!unit || point.size() > 1 || (point.empty() ? whole : fraction).empty()) {
    refuse(text, "write a number and an optional unit, such as 4096, 4k, 1.5GiB or 10MB");
  }

  const std::uint64_t part = fraction_of(*unit, fraction);
  std::uint64_t bytes = 0;
  if (std::from_chars(whole.data(), whole.data() + whole.size(), bytes).ec ==
          std::errc::result_out_of_range ||
      __builtin_mul_overflow(bytes, *unit, &bytes) || __builtin_add_overflow(bytes, part, &bytes)) {
    refuse(text, "it must be less than 16 EiB");
  }
  if ((*unit == 1 || bytes == 0) && fraction.find_first_not_of('0') != std::string_view::npos) {
    refuse(text, "it is not a whole number of bytes");
  }
  return bytes;
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  std::size_t power = 0;
  // What would be printed as 1024 belongs to the next unit.
  for (; value >= 1023.995; ++power) value /= 1024;
  std::string number = fmt::format("{:.2f}", value);
  number.erase(number.find_last_not_of('0') + 1);
  if (number.ends_with('.')) number.pop_back();
  return fmt::format("{} {}iB", number, kPrefixes[power]);
}

}  // namespace headrace
