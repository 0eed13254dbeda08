#include "headrace/testing/conformance.hpp"

#include "support/media.hpp"
#include "support/volume.hpp"
#include "support/workbench.hpp"

namespace headrace::testing {
namespace {

Subject on_gpu(const std::string& transport, const std::string& medium,
               const test::MediumFactory& factory) {
  return {transport + "_" + medium, [transport] { return test::builtin_transport(transport); },
          factory, buffer_at("cuda")};
}

std::vector<Subject> subjects() {
  using test::FileState;
  using test::Part;
  return {on_gpu("uring", "partly_cached",
                 test::file_medium(Cache::automatic, FileState::partly_cached)),
          on_gpu("uring", "range_4096", test::device_medium(4096, Part::range)),
          on_gpu("aio", "device_512", test::device_medium(512, Part::whole)),
          on_gpu("uring", "striped", test::volume_medium(16 * kKiB)),
          on_gpu("uring", "joined", test::volume_medium(0)),
          on_gpu("posix", "tmpfs", test::file_medium(Cache::automatic, FileState::on_tmpfs))};
}

INSTANTIATE_TEST_SUITE_P(Gpu, TransferConformance, ::testing::ValuesIn(subjects()), SubjectName());

}  // namespace
}  // namespace headrace::testing
