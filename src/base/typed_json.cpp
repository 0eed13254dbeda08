#include "base/typed_json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "headrace/size.hpp"

namespace headrace::detail {
namespace {

using Json = nlohmann::json;
using Kind = TypedValue::Kind;

constexpr std::size_t kMaxDepth = 32;

class Builder final : public Json::json_sax_t {
 public:
  explicit Builder(const std::string& json) : json_(json), stream_(json) {}

  TypedValue build() {
    Json::sax_parse(stream_, this, Json::input_format_t::json, true, true);
    return std::move(open_.front().value.children.at(0));
  }

  bool null() override { return add(Kind::other, "null"); }
  bool boolean(bool value) override { return add(Kind::other, value ? "true" : "false"); }
  bool number_integer(std::int64_t value) override {
    return add(Kind::number, fmt::to_string(value));
  }
  bool number_unsigned(std::uint64_t value) override {
    return add(Kind::number, fmt::to_string(value));
  }
  bool number_float(double value, const std::string& typed) override {
    const bool whole = std::abs(value) < 0x1p53 && std::trunc(value) == value;
    return whole ? number_integer(static_cast<std::int64_t>(value)) : add(Kind::other, typed);
  }
  bool string(std::string& value) override { return add(Kind::text, std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }

  bool start_object(std::size_t /*size*/) override { return begin(Kind::object); }
  bool start_array(std::size_t /*size*/) override { return begin(Kind::list); }
  bool end_object() override { return end(); }
  bool end_array() override { return end(); }

  bool key(std::string& name) override {
    if (!open_.back().keys.insert(name).second) {
      here().refuse(fmt::format("\"{}\" is given twice", name));
    }
    open_.back().next_key = std::move(name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    // What comes first is the library's own number for the error, and its own count of lines.
    std::string_view why = error.what();
    const std::size_t dash = why.find(" - ");
    why.remove_prefix(dash != std::string_view::npos ? dash + 3 : why.find("] ") + 2);
    here().refuse(
        fmt::format("not valid JSON: {}. JSON is UTF-8 text, with \"straight double "
                    "quotes\", and commas between items but not after the last",
                    why));
  }

 private:
  struct Open {
    TypedValue value;
    std::string next_key;
    std::set<std::string> keys;
  };

  /// A value on the line of the token that has just been read.
  TypedValue here() {
    // The parser has read one byte past the end of a number, which may be a line's end.
    const auto read =
        static_cast<std::size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    for (; counted_ + 1 < read; ++counted_) line_ += json_[counted_] == '\n' ? 1 : 0;
    return {.line = line_, .key = open_.back().next_key};
  }

  bool add(Kind kind, std::string text) {
    TypedValue& value = open_.back().value.children.emplace_back(here());
    value.kind = kind;
    value.text = std::move(text);
    return true;
  }

  bool begin(Kind kind) {
    TypedValue value = here();
    if (open_.size() > kMaxDepth) value.refuse(fmt::format("it is nested over {} deep", kMaxDepth));
    value.kind = kind;
    std::string key = value.key;
    open_.push_back({std::move(value), std::move(key), {}});
    return true;
  }

  bool end() {
    TypedValue value = std::move(open_.back().value);
    open_.pop_back();
    open_.back().value.children.push_back(std::move(value));
    return true;
  }

  const std::string& json_;
  std::istringstream stream_;
  std::size_t counted_ = 0;
  unsigned line_ = 1;
  /// The first one only holds the document.
  std::vector<Open> open_{1};
};

}  // namespace

std::string read_typed_file(const std::string& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw Error::from_errno(error.value(), "it has to be a regular file");
  if (size > kMaxTypedBytes) {
    throw Error(Code::invalid_argument,
                fmt::format("it has {}, and may have at most {}", format_size(size),
                            format_size(kMaxTypedBytes)));
  }
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text))) {
    throw Error::from_errno(errno, "it cannot be read");
  }
  return text;
}

TypedValue TypedValue::parse(const std::string& json) {
  // The library would take it for the end of the text.
  if (const std::size_t nul = json.find('\0'); nul != std::string::npos) {
    const auto line = std::ranges::count(std::string_view(json).substr(0, nul), '\n') + 1;
    TypedValue{.line = static_cast<unsigned>(line)}.refuse(
        "it has a NUL byte, so it is not UTF-8 text; if it is UTF-16, save it as UTF-8");
  }
  return Builder(json).build();
}

void TypedValue::refuse(std::string_view why, Code code) const {
  throw Error(code, line != 0 ? fmt::format("line {}: {}", line, why) : std::string(why));
}

const TypedValue* TypedValue::find(std::string_view name) const {
  const auto found = std::ranges::find(as_object(), name, &TypedValue::key);
  return found != children.end() ? &*found : nullptr;
}

const TypedValue& TypedValue::at(std::string_view name) const {
  if (const TypedValue* found = find(name)) return *found;
  refuse(fmt::format("the object that begins here has no \"{}\"", name));
}

void TypedValue::allow_only(std::initializer_list<std::string_view> names) const {
  for (const TypedValue& child : as_object()) {
    if (std::ranges::find(names, child.key) != names.end()) continue;
    child.refuse(fmt::format(R"(unknown key "{}"; the keys here are "{}")", child.key,
                             fmt::join(names, "\", \"")));
  }
}

const std::vector<TypedValue>& TypedValue::as_object() const {
  require(Kind::object, "an object, {...}");
  return children;
}

const std::vector<TypedValue>& TypedValue::as_list() const {
  require(Kind::list, "a list, [...]");
  return children;
}

const std::string& TypedValue::as_text() const {
  require(Kind::text, "text in double quotes");
  return text;
}

std::uint64_t TypedValue::as_size() const {
  if (kind != Kind::text)
    require(Kind::number, "a whole number of bytes, or text such as \"1GiB\"");
  try {
    return parse_size(text);
  } catch (const Error& error) {
    refuse(fmt::format("\"{}\": {}", key, error.what()));
  }
}

std::size_t TypedValue::as_choice(std::initializer_list<std::string_view> choices) const {
  std::string lower = text;
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto* const found = std::ranges::find(choices, lower);
  if (found != choices.end()) return found - choices.begin();
  refuse(fmt::format(R"("{}" is one of {}, not "{}")", key, fmt::join(choices, ", "), text));
}

void TypedValue::require(Kind wanted, std::string_view what) const {
  if (kind == wanted) return;
  refuse(fmt::format("expected {}{}{}", what, key.empty() ? "" : fmt::format(", in \"{}\"", key),
                     text.empty() ? "" : fmt::format(", but found {}", text)));
}

}  // namespace headrace::detail
