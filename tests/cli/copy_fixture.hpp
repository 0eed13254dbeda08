#pragma once

#include <gmock/gmock.h>

#include <cstring>

#include "command.hpp"
#include "support/files.hpp"

namespace headrace::test {

/// Unlike `==` on vectors, it is quick in a build without optimisation.
inline bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

/// A source in one folder, and an empty folder that the command runs in.
class CopyFixture : public ::testing::Test {
 protected:
  CopyFixture() { write_file(source, data); }

  Exit copy(Arguments arguments, Setting setting = {}) const {
    arguments.insert(arguments.begin(), {"copy", "--json"});
    setting.folder = dir.path();
    return run(arguments, setting);
  }

  const TempDir source_dir;
  const std::string source = source_dir / "source";
  const Bytes data = random_bytes(300'001, 1);
  const TempDir dir;
  const std::string target = dir / "target";
  const Bytes old_data = random_bytes(5000, 2);
};

}  // namespace headrace::test
