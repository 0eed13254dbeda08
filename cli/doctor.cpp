#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.hpp"

namespace headrace::cli {

Report doctor() {
  const std::vector<Diagnosis> diagnoses = diagnose();
  std::size_t name_width = 0;
  for (const Diagnosis& found : diagnoses) name_width = std::max(name_width, found.name.size());

  std::string text;
  const auto add_line = [&](std::string_view kind, std::string_view name, std::string_view verdict,
                            std::string_view detail) {
    text += row(kind, fmt::format("{:<{}}  {:<10}  {}", name, name_width, verdict, detail));
  };
  std::vector<Record> checks;
  for (const Diagnosis& found : diagnoses) {
    add_line(found.kind, found.name, found.usable ? "usable" : "not usable", found.detail);
    if (!found.remedy.empty()) add_line("", "", "to mend:", found.remedy);
    checks.push_back({{"kind", found.kind},
                      {"name", found.name},
                      {"usable", found.usable},
                      {"detail", found.detail},
                      {"remedy", found.remedy}});
  }
  return {{{"version", std::string(version())}, {"checks", checks}}, text};
}

}  // namespace headrace::cli
