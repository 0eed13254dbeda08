#pragma once

// What commands hand back. These are plain values, so that one file alone compiles the JSON
// library.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "headrace/error.hpp"

namespace headrace::cli {

struct Field;

/// A JSON object, with its keys in order.
using Record = std::vector<Field>;

struct Field {
  /// The default value is JSON's null.
  using Value = std::variant<std::monostate, bool, std::uint64_t, double, std::string,
                             std::vector<std::string>, std::vector<Record>>;

  std::string_view key;
  Value value;
};

/// A command's result, for programs and for people.
struct Report {
  Record record;
  std::string text;
};

/// An error in the command line itself, which gives exit status 2.
class UsageError : public Error {
 public:
  explicit UsageError(const std::string& message) : Error(Code::invalid_argument, message) {}
};

/// One line of a two-column table.
std::string row(std::string_view label, std::string_view value);

/// A rate for people to read, such as "1.5 GiB/s".
std::string format_rate(double bytes_per_second);

/// Writes to standard output, and throws if that fails.
void print_report(const Report& report, bool json);

/// Writes to standard error.
void print_error(const Error& error, bool json);

}  // namespace headrace::cli
