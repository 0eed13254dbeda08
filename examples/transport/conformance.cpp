// Runs the conformance suite on the transport, with a file in the working folder.

#include <filesystem>
#include <fstream>
#include <headrace/testing/conformance.hpp>

#include "plain_transport.hpp"

namespace example {

using namespace headrace::testing;

Medium make_file(std::span<const std::byte> contents) {
  static constexpr const char* kPath = "conformance.bin";
  std::ofstream(kPath).write(reinterpret_cast<const char*>(contents.data()), std::ssize(contents));
  const auto load = [] {
    Bytes bytes(std::filesystem::file_size(kPath));
    std::ifstream(kPath).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
    return bytes;
  };
  // The runtime would copy cached data by itself.
  return {kPath, {.cache = headrace::Cache::bypass}, load};
}

const Subject kSubject{"on_a_file", [] { return std::make_shared<PlainTransport>(); }, make_file};
INSTANTIATE_TEST_SUITE_P(Plain, TransferConformance, ::testing::Values(kSubject), SubjectName());
INSTANTIATE_TEST_SUITE_P(Plain, ChannelConformance, ::testing::Values(kSubject), SubjectName());

}  // namespace example
