#include "headrace/testing/conformance.hpp"

#include <cstring>

#include "support/fake_accelerator.hpp"
#include "support/media.hpp"
#include "support/volume.hpp"
#include "support/workbench.hpp"

namespace headrace::testing {
namespace {

using test::device_medium;
using test::file_medium;
using test::FileState;
using test::Part;

/// A built-in transport, or for "faulty" the best one with every fault that the runtime must hide.
Subject on(const std::string& transport, const std::string& medium, test::MediumFactory factory) {
  const auto make_transport = [transport]() -> std::shared_ptr<Transport> {
    if (transport != "faulty") return test::builtin_transport(transport);
    return std::make_shared<FaultyTransport>(
        test::builtin_transport(),
        Faults{
            .short_chance = 0.3, .retry_chance = 0.1, .late_chance = 0.1, .reorder_chance = 0.3});
  };
  return {transport + "_" + medium, make_transport, std::move(factory)};
}

Subject staged(Subject subject) {
  subject.name += "_staged";
  subject.make_memory = [](std::size_t size) {
    const auto gpu = std::make_shared<test::FakeAccelerator>();
    const test::FakeMemory memory = gpu->allocate(size);
    const auto store = [memory](std::span<const std::byte> from) {
      std::memcpy(memory.shadow.data(), from.data(), from.size());
    };
    const auto load = [memory, size] {
      return Bytes(memory.shadow.data(), memory.shadow.data() + size);
    };
    return Memory{memory.data, store, load, gpu};
  };
  return subject;
}

/// Every transport on a file and on both sector sizes. The runtime treats the other media in one
/// way for all transports, so they are shared out.
std::vector<Subject> transfer_subjects() {
  const auto mixed = file_medium(Cache::automatic, FileState::partly_cached);
  const auto tmpfs = file_medium(Cache::automatic, FileState::on_tmpfs);
  return {
      on("uring", "bypass", file_medium(Cache::bypass)),
      on("uring", "partly_cached", mixed),
      on("uring", "buffered", file_medium(Cache::use)),
      on("uring", "device_512", device_medium(512, Part::whole)),
      on("uring", "partition_4096", device_medium(4096, Part::partition)),
      on("aio", "partly_cached", mixed),
      on("aio", "range_512", device_medium(512, Part::range)),
      on("aio", "device_4096", device_medium(4096, Part::whole)),
      on("posix", "bypass", file_medium(Cache::bypass)),
      on("posix", "tmpfs", tmpfs),
      on("posix", "partition_512", device_medium(512, Part::partition)),
      on("posix", "range_4096", device_medium(4096, Part::range)),
      on("faulty", "bypass", file_medium(Cache::bypass)),
      on("faulty", "range_512", device_medium(512, Part::range)),
      on("faulty", "device_4096", device_medium(4096, Part::whole)),
      on("uring", "striped", test::volume_medium(4096)),
      on("aio", "joined", test::volume_medium(0)),
      on("faulty", "striped", test::volume_medium(76 * kKiB)),
      staged(on("faulty", "joined", test::volume_medium(0))),
      staged(on("posix", "striped", test::volume_medium(16 * kKiB))),
      staged(on("faulty", "partly_cached", mixed)),
      staged(on("faulty", "range_4096", device_medium(4096, Part::range))),
      staged(on("posix", "buffered", file_medium(Cache::use))),
      staged(on("posix", "tmpfs", tmpfs)),
  };
}

std::vector<Subject> channel_subjects() {
  return {on("uring", "bypass", file_medium(Cache::bypass)),
          on("uring", "buffered", file_medium(Cache::use)),
          on("aio", "bypass", file_medium(Cache::bypass)),
          on("posix", "bypass", file_medium(Cache::bypass)),
          on("faulty", "bypass", file_medium(Cache::bypass))};
}

INSTANTIATE_TEST_SUITE_P(All, TransferConformance, ::testing::ValuesIn(transfer_subjects()),
                         SubjectName());
INSTANTIATE_TEST_SUITE_P(All, ChannelConformance, ::testing::ValuesIn(channel_subjects()),
                         SubjectName());

}  // namespace
}  // namespace headrace::testing
