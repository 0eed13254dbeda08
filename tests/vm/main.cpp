#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdio>

#include "segment/block/topology.hpp"

namespace {

/// Ends the run at a test that hangs, whose name is then the last one printed.
class Watchdog final : public ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo& /*test*/) override { ::alarm(120); }
};

}  // namespace

int main(int argc, char** argv) {
  if (headrace::detail::first_line("/proc/cmdline").find("HEADRACE_GUEST=1") == std::string::npos) {
    std::fputs("These tests overwrite and unplug drives, so they run only in scripts/vm.\n",
               stderr);
    return 2;
  }
  ::testing::InitGoogleMock(&argc, argv);
  ::testing::UnitTest::GetInstance()->listeners().Append(new Watchdog);
  return RUN_ALL_TESTS();
}
