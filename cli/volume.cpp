#include <fmt/core.h>

#include "cli/commands.hpp"

namespace headrace::cli {

Report volume_create(const VolumeSettings& settings) {
  const std::string name = create_volume(settings.file, settings.members, settings.options);
  const SegmentInfo info = Engine().open(name).info();

  std::string text = fmt::format(
      "Made {}: {} on {} member{}, {}\n", name, format_size(info.size), info.members.size(),
      info.members.size() == 1 ? "" : "s",
      info.stripe == 0 ? "joined" : fmt::format("in stripes of {}", format_size(info.stripe)));
  std::vector<std::string> unidentified;
  for (const SegmentInfo& member : info.members) {
    if (member.kind != SegmentKind::block || !member.stable_id.empty()) continue;
    unidentified.push_back(member.name);
    text +=
        fmt::format("{} has no stable identity, so a swap of it would go unseen\n", member.name);
  }
  return {{{"name", name},
           {"size", info.size},
           {"stripe", info.stripe},
           {"without_identity", unidentified}},
          text};
}

}  // namespace headrace::cli
