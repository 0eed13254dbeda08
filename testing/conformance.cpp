#include "headrace/testing/conformance.hpp"

#include "headrace/buffer.hpp"
#include "rig.hpp"

namespace headrace::testing {

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(TransferConformance);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(ChannelConformance);

MemoryFactory buffer_at(std::string where) {
  return [where = std::move(where)](std::size_t size) {
    const Buffer buffer(size, where);
    const auto store = [buffer](std::span<const std::byte> from) { buffer.store(0, from); };
    const auto load = [buffer] {
      Bytes bytes(buffer.size());
      buffer.load(0, bytes);
      return bytes;
    };
    return Memory{buffer.data(), store, load};
  };
}

void Conformance::SetUp() {
  try {
    rig_ = std::make_shared<Rig>(GetParam());
  } catch (const Error& error) {
    if (error.code() != Code::unsupported) throw;
    GTEST_SKIP() << error.what();
  }
}

}  // namespace headrace::testing
