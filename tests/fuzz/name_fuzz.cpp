#include "headrace/error.hpp"
#include "headrace/segment_info.hpp"
#include "require.hpp"

namespace headrace::test {
namespace {

std::optional<SegmentName> try_parse(const std::string& name) {
  try {
    return SegmentName::parse(name);
  } catch (const Error& error) {
    require(error.code() == Code::invalid_argument || error.code() == Code::unsupported,
            "a refusal is invalid_argument or unsupported");
    return std::nullopt;
  }
}

void check_block(const std::string& name, const SegmentName& parsed) {
  const std::string whole = "block://" + parsed.path;
  require(parsed.path.starts_with('/'), "a device's path is absolute");
  require(name == whole || name.starts_with(whole + "?"), "the path is taken as written");
  require(parsed.size != std::uint64_t{0}, "no range is empty");

  std::string plain = whole + "?offset=" + std::to_string(parsed.offset);
  if (parsed.size) plain += "&size=" + std::to_string(*parsed.size);
  const std::optional<SegmentName> again = try_parse(plain);
  require(again && again->path == parsed.path && again->offset == parsed.offset &&
              again->size == parsed.size,
          "a range can be written out and read back");
  require(!try_parse(plain + "&offset=0"), "no key is taken twice");
}

void check(const std::string& name) {
  const bool has_nul = name.find('\0') != std::string::npos;
  const std::optional<SegmentName> as_path = try_parse("./" + name);
  require(has_nul ? !as_path : as_path && as_path->path == "./" + name, "a plain path is literal");

  const std::optional<SegmentName> parsed = try_parse(name);
  if (!parsed) return;
  require(!has_nul && !parsed->path.empty(), "the path is one that the kernel reads whole");
  if (parsed->kind == SegmentKind::block) return check_block(name, *parsed);
  require(parsed->offset == 0 && !parsed->size, "a file has no range");
  if (parsed->kind == SegmentKind::volume) {
    const std::string query = parsed->host.empty() ? "" : "?host=" + parsed->host;
    return require(name == "volume://" + parsed->path + query, "the name is taken as written");
  }
  require(name == parsed->path || name == "file://" + parsed->path, "the path is taken as written");
}

}  // namespace
}  // namespace headrace::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  headrace::test::check({data, size});
  return 0;
}
