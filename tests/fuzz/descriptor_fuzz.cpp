#include "headrace/error.hpp"
#include "require.hpp"
#include "segment/layout.hpp"
#include "segment/volume/descriptor.hpp"

namespace headrace::test {
namespace {

using detail::Descriptor;

void check_layout(const Descriptor& volume) {
  std::vector<std::uint64_t> lengths;
  lengths.reserve(volume.members.size());
  for (const auto& member : volume.members) lengths.push_back(member.length);
  const detail::Layout layout(lengths, volume.stripe);
  const std::uint64_t offset = layout.size() / 3;
  std::uint64_t covered = 0;
  layout.visit_members(offset, layout.size() - offset, [&](std::size_t member) {
    const detail::Share& share = layout.shares()[member];
    require(share.place(share.before(offset)) >= offset, "a member's part begins in the range");
    covered += share.before(layout.size()) - share.before(offset);
  });
  require(covered == layout.size() - offset, "each byte is on one member");
}

void check(const std::string& text) {
  Descriptor volume;
  try {
    volume = Descriptor::parse(text, "h");
  } catch (const Error& error) {
    return require(std::string_view(error.what()).starts_with("line "), "a refusal names a line");
  }
  check_layout(volume);
  require(Descriptor::parse(volume.text(), "").text() == volume.text(),
          "it can be written out and read back");
}

}  // namespace
}  // namespace headrace::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  headrace::test::check({data, size});
  return 0;
}
