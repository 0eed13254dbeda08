#pragma once

// The tests that every transport must pass. Link `headrace::testing` and GoogleTest's main, and:
//
//   using namespace headrace::testing;
//   const Subject subject{"mine_on_a_file", make_my_transport, make_my_file};
//   INSTANTIATE_TEST_SUITE_P(Mine, TransferConformance, ::testing::Values(subject), SubjectName());
//   INSTANTIATE_TEST_SUITE_P(Mine, ChannelConformance, ::testing::Values(subject), SubjectName());
//
// The property tests have a fixed seed. For others, and for more cases, set RapidCheck's variable:
// RC_PARAMS="seed=7 max_success=1000".

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <ostream>
#include <span>
#include <string>

#include "headrace/platform.hpp"
#include "headrace/testing/bytes.hpp"
#include "headrace/transport.hpp"

namespace headrace::testing {

class Rig;

/// A file or device that one test may overwrite. Let `load` own it.
struct Medium {
  /// For `Engine::open`.
  std::string name;
  OpenOptions options;
  /// Reads all of the segment's bytes without Headrace.
  std::function<Bytes()> load;
};

/// Host or accelerator memory for one test. Let `load` own it.
struct Memory {
  /// A multiple of 256.
  std::byte* data = nullptr;
  /// Blocking copies of all of it.
  std::function<void(std::span<const std::byte>)> store;
  std::function<Bytes()> load;
  /// The platform that knows the memory, unless it is built in.
  std::shared_ptr<Platform> platform{};
};

using MemoryFactory = std::function<Memory(std::size_t size)>;

/// Memory from a `Buffer` at a place such as "host" or "cuda".
MemoryFactory buffer_at(std::string where);

/// What is tested. Each test calls the factories anew. It is skipped, with the reason, if one of
/// them throws `unsupported` or if the transport's probe fails.
struct Subject {
  /// Letters, digits and underscores.
  std::string name;
  std::function<std::shared_ptr<Transport>()> make_transport;
  /// Makes a segment that starts with `contents`, over 1 MiB in whole pages. It may be up to a page
  /// longer.
  std::function<Medium(std::span<const std::byte> contents)> make_medium;
  MemoryFactory make_memory = buffer_at("host");

  friend std::ostream& operator<<(std::ostream& out, const Subject& subject) {
    return out << subject.name;
  }
};

using SubjectName = ::testing::PrintToStringParamName;

class Conformance : public ::testing::TestWithParam<Subject> {
 protected:
  void SetUp() override;
  Rig& rig() const { return *rig_; }

 private:
  std::shared_ptr<Rig> rig_;
};

/// Requests through an engine, compared with the same copies between plain arrays.
class TransferConformance : public Conformance {};

/// The contract of `Channel` and `SubBatch`, in host memory whatever the subject's is.
class ChannelConformance : public Conformance {};

}  // namespace headrace::testing
