#include "tensors/header_json.hpp"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

namespace headrace::detail::tensors {
namespace {

using Json = nlohmann::json;

/// Takes the parser's events, so that no tree is built: that would cost several times as much, and
/// would hide a name that is given twice.
class Reader {
 public:
  explicit Reader(std::string_view source) : source_(source) {}

  Header take() { return std::move(header_); }

  bool start_object(std::size_t /*size*/) {
    if (step(Next::root, Next::name) || step(Next::metadata, Next::metadata_key)) return true;
    return step(Next::entry, Next::field) || enter_unknown();
  }

  bool end_object() {
    if (next_ == Next::unknown) return leave_unknown();
    if (next_ == Next::field) finish_tensor();
    next_ = Next::name;
    return true;
  }

  bool start_array(std::size_t /*size*/) {
    numbers_.clear();
    return step(Next::shape, Next::size) || step(Next::offsets, Next::offset) || enter_unknown();
  }

  bool end_array() {
    if (next_ == Next::unknown) return leave_unknown();
    if (next_ == Next::size) {
      tensor().shape = numbers_;
    } else {
      if (numbers_.size() != 2) refuse_value();
      if (numbers_[1] < numbers_[0]) refuse_tensor("its data_offsets end before they begin");
      tensor().offset = numbers_[0];
      tensor().bytes = numbers_[1] - numbers_[0];
    }
    next_ = Next::field;
    return true;
  }

  bool key(std::string& text) {
    if (next_ == Next::name) {
      begin_entry(text);
    } else if (next_ == Next::field) {
      begin_field(text);
    } else if (step(Next::metadata_key, Next::metadata_value)) {
      metadata_key_ = text;
    }
    return true;
  }

  bool string(std::string& text) {
    if (step(Next::dtype, Next::field)) {
      const std::optional<Dtype> dtype = find_dtype(text);
      if (!dtype) refuse_tensor(fmt::format("its dtype {} is unknown", quote(text)));
      tensor().dtype = *dtype;
      return true;
    }
    if (!step(Next::metadata_value, Next::metadata_key)) return skip_value();
    header_.metadata[metadata_key_] = text;
    return true;
  }

  bool number_unsigned(std::uint64_t number) {
    if (next_ != Next::size && next_ != Next::offset) return skip_value();
    numbers_.push_back(number);
    return true;
  }

  bool null() { return step(Next::metadata, Next::name) || skip_value(); }
  bool boolean(bool /*value*/) { return skip_value(); }
  bool number_integer(std::int64_t /*number*/) { return skip_value(); }
  bool number_float(double /*number*/, const std::string& /*text*/) { return skip_value(); }
  bool binary(Json::binary_t& /*bytes*/) { return skip_value(); }

  bool parse_error(std::size_t position, const std::string& token, const Json::exception&) const {
    refuse_load(source_, fmt::format("its header is not valid JSON in UTF-8: see byte {}, in {}",
                                     kLengthBytes + position - 1, quote(token)));
  }

 private:
  /// What has to come next.
  enum class Next : std::uint8_t {
    root,
    name,
    metadata,
    metadata_key,
    metadata_value,
    entry,
    field,
    dtype,
    shape,
    size,
    offsets,
    offset,
    /// The value of a field that the format does not have. The reference library ignores those.
    unknown,
  };

  struct Field {
    std::string_view name;
    Next value;
  };
  static constexpr std::array<Field, 3> kFields{
      {{"dtype", Next::dtype}, {"shape", Next::shape}, {"data_offsets", Next::offsets}}};

  TensorInfo& tensor() { return header_.tensors.back(); }

  bool step(Next from, Next to) {
    if (next_ != from) return false;
    next_ = to;
    return true;
  }

  void begin_entry(const std::string& name) {
    if (name == kMetadataKey) {
      if (std::exchange(has_metadata_, true)) refuse_load(source_, "it has __metadata__ twice");
      next_ = Next::metadata;
      return;
    }
    header_.tensors.emplace_back().name = name;
    has_field_ = {};
    next_ = Next::entry;
  }

  void begin_field(std::string_view name) {
    next_ = Next::unknown;
    for (std::size_t i = 0; i < kFields.size(); ++i) {
      if (name != kFields[i].name) continue;
      if (std::exchange(has_field_[i], true)) refuse_tensor(fmt::format("it has {} twice", name));
      next_ = kFields[i].value;
    }
  }

  void finish_tensor() {
    for (std::size_t i = 0; i < kFields.size(); ++i) {
      if (!has_field_[i]) refuse_tensor(fmt::format("it has no {}", kFields[i].name));
    }
    const TensorInfo& info = tensor();
    const std::optional<std::uint64_t> bytes = bytes_of(info.dtype, info.shape);
    if (bytes == info.bytes) return;
    const std::string what = describe(info.dtype, info.shape);
    if (!bytes) refuse_tensor(what + " is too large, or not a whole number of bytes");
    refuse_tensor(
        fmt::format("{} takes {} bytes, and its data_offsets span {}", what, *bytes, info.bytes));
  }

  bool skip_value() {
    if (next_ != Next::unknown) refuse_value();
    if (unknown_depth_ == 0) next_ = Next::field;
    return true;
  }

  bool enter_unknown() {
    ++unknown_depth_;
    return skip_value();
  }

  bool leave_unknown() {
    --unknown_depth_;
    return skip_value();
  }

  [[noreturn]] void refuse_value() {
    switch (next_) {
      case Next::root:
        refuse_load(source_, "its header is not a JSON object");
      case Next::metadata:
      case Next::metadata_value:
        refuse_load(source_, "its __metadata__ is not an object of strings");
      case Next::dtype:
        refuse_tensor("its dtype is not a string");
      case Next::shape:
      case Next::size:
        refuse_tensor("its shape is not a list of whole numbers from 0 up");
      case Next::offsets:
      case Next::offset:
        refuse_tensor("its data_offsets are not two whole numbers from 0 up");
      default:
        refuse_tensor("its entry is not a JSON object");
    }
  }

  [[noreturn]] void refuse_tensor(std::string_view why) {
    refuse_load(source_, fmt::format("tensor {}: {}", quote(tensor().name), why));
  }

  std::string_view source_;
  Header header_;
  Next next_ = Next::root;
  std::size_t unknown_depth_ = 0;
  bool has_metadata_ = false;
  std::array<bool, kFields.size()> has_field_{};
  std::string metadata_key_;
  std::vector<std::uint64_t> numbers_;
};

}  // namespace

Header parse_header_json(std::string_view json, std::string_view source) {
  // The parser would take a NUL for the end and skip a byte order mark. JSON allows neither.
  if (const std::size_t nul = json.find('\0'); nul != std::string_view::npos) {
    refuse_load(source, fmt::format("its header has a NUL at byte {}", kLengthBytes + nul));
  }
  if (json.starts_with("\xEF\xBB\xBF")) refuse_load(source, "its header has a byte order mark");
  Reader reader(source);
  Json::sax_parse(json, &reader);
  return reader.take();
}

}  // namespace headrace::detail::tensors
