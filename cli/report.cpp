#include "cli/report.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "headrace/size.hpp"

namespace headrace::cli {
namespace {

using Json = nlohmann::ordered_json;

struct ToJson {
  Json operator()(std::monostate /*null*/) const { return nullptr; }

  Json operator()(const Record& record) const {
    Json object = Json::object();
    for (const Field& field : record) {
      object[std::string(field.key)] = std::visit(*this, field.value);
    }
    return object;
  }

  Json operator()(const std::vector<Record>& records) const {
    Json array = Json::array();
    for (const Record& record : records) array.push_back((*this)(record));
    return array;
  }

  Json operator()(const auto& value) const { return value; }
};

std::string json_line(const Record& record) {
  // A file's name is any bytes, and JSON is UTF-8.
  return ToJson{}(record).dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string row(std::string_view label, std::string_view value) {
  return fmt::format("{:<12}{}\n", label, value);
}

std::string format_rate(double bytes_per_second) {
  return format_size(static_cast<std::uint64_t>(bytes_per_second)) + "/s";
}

void print_report(const Report& report, bool json) {
  const std::string text = json ? json_line(report.record) : report.text;
  if (std::fputs(text.c_str(), stdout) == EOF || std::fflush(stdout) == EOF) {
    throw Error::from_errno(errno, "standard output: cannot write the report");
  }
}

void print_error(const Error& error, bool json) {
  const std::string text =
      json ? json_line({{"code", std::string(to_string(error.code()))}, {"message", error.what()}})
           : fmt::format("headrace: {}\n", error.what());
  std::fputs(text.c_str(), stderr);
}

}  // namespace headrace::cli
