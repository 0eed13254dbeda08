#pragma once

// JSON that a person may have typed. Every value remembers its line, so that errors can name it.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/error.hpp"

namespace headrace::detail {

inline constexpr std::size_t kMaxTypedBytes = std::size_t{4} << 20;

/// All of a regular file of up to that size. Errors give only the cause.
std::string read_typed_file(const std::string& path);

/// Its methods throw errors that read "line 7: why".
struct TypedValue {
  enum class Kind : std::uint8_t { object, list, text, number, other };

  /// Allows comments and a byte order mark. Refuses a key that is given twice.
  static TypedValue parse(const std::string& json);

  [[noreturn]] void refuse(std::string_view why, Code code = Code::invalid_argument) const;

  /// For objects. `find` gives null for a missing key, and `at` refuses it.
  const TypedValue* find(std::string_view name) const;
  const TypedValue& at(std::string_view name) const;
  void allow_only(std::initializer_list<std::string_view> names) const;

  const std::vector<TypedValue>& as_object() const;
  const std::vector<TypedValue>& as_list() const;
  const std::string& as_text() const;
  /// A whole number, or text such as "1 GiB".
  std::uint64_t as_size() const;
  /// The index of the value among `choices`, which are in lower case.
  std::size_t as_choice(std::initializer_list<std::string_view> choices) const;

  Kind kind = Kind::other;
  /// Zero if it is not from a file.
  unsigned line = 1;
  /// Its key, or for an item the key of its list.
  std::string key{};
  /// A text without its quotes, or any other single value as JSON writes it.
  std::string text{};
  std::vector<TypedValue> children{};

 private:
  void require(Kind wanted, std::string_view what) const;
};

}  // namespace headrace::detail
