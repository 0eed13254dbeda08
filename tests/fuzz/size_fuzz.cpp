#include <cmath>
#include <optional>

#include "headrace/error.hpp"
#include "headrace/size.hpp"
#include "require.hpp"

namespace headrace::test {
namespace {

std::optional<std::uint64_t> try_parse(const std::string& text) {
  try {
    return parse_size(text);
  } catch (const Error& error) {
    require(error.code() == Code::invalid_argument, "a refusal is invalid_argument");
    return std::nullopt;
  }
}

/// An independent reading of text that was accepted, in floating point.
long double estimate(const std::string& text) {
  char* end = nullptr;
  const long double number = std::strtold(text.c_str(), &end);
  std::string unit;
  for (; *end != '\0'; ++end) {
    if (std::isspace(*end) == 0) unit += static_cast<char>(std::tolower(*end));
  }
  const std::size_t prefix = std::string_view("kmgtpe").find(unit[0]);
  if (prefix == std::string_view::npos) return number;
  return number * std::pow(unit.substr(1) == "b" ? 1000.0L : 1024.0L, prefix + 1);
}

void check(const std::string& text) {
  const std::optional<std::uint64_t> bytes = try_parse(text);
  require(try_parse(" " + text + " ") == bytes, "blanks around a size do not matter");
  if (!bytes) return;
  const auto value = static_cast<long double>(*bytes);
  require(std::abs(estimate(text) - value) <= 1 + value * 1e-15L, "the value is what was written");
  require(!try_parse("-" + text), "no negative is accepted");
  require(try_parse(std::to_string(*bytes)) == bytes, "a plain number is read exactly");

  const std::string printed = format_size(*bytes);
  require(printed == "16 EiB" || try_parse(printed), "a printed size can be read");
  require(std::abs(estimate(printed) - value) <= value / 199, "a printed size is within 0.5%");
}

}  // namespace
}  // namespace headrace::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  headrace::test::check({data, size});
  return 0;
}
