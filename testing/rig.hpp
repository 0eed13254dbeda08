#pragma once

#include <cstdint>
#include <memory>
#include <ostream>
#include <vector>

#include "headrace/engine.hpp"
#include "headrace/testing/conformance.hpp"

namespace headrace::testing {

/// A request, with its memory as an offset into the rig's.
struct Transfer {
  Op op = Op::read;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  std::uint64_t at = 0;
  bool checksum = false;
};

std::ostream& operator<<(std::ostream& out, const Transfer& transfer);

/// How transfers are submitted. `vectored` wants one direction, and one choice of checksum.
enum class Form : std::uint8_t { one_batch, batch_each, vectored };

/// A subject's transport, segment and memory, and plain arrays that say what they should hold.
class Rig {
 public:
  static constexpr std::uint64_t kMemoryBytes = kMiB + 512 * kKiB;

  /// Throws `unsupported` if the subject cannot run here.
  explicit Rig(const Subject& subject);

  /// Fills the memory with new noise and does the transfers. Then compares the results, and every
  /// byte of the memory and the segment, so that all that lies around a destination guards it.
  ::testing::AssertionResult run(const std::vector<Transfer>& transfers,
                                 Form form = Form::one_batch);

  std::uint64_t size() const { return stored_.size(); }
  const Medium& medium() const { return medium_; }
  const Engine& engine() const { return engine_; }
  const Segment& segment() const { return segment_; }
  std::byte* memory() const { return memory_.data; }
  Transport& transport() const { return *transport_; }
  /// What the engine told the transport about the segment.
  const SegmentFacts& facts() const { return *facts_; }

 private:
  std::vector<Result> submit(const std::vector<Transfer>& transfers, Form form) const;
  Batch submit_vectored(const std::vector<Transfer>& transfers) const;
  ::testing::AssertionResult check(const Transfer& transfer, const Result& result) const;

  std::shared_ptr<Transport> transport_;
  std::shared_ptr<SegmentFacts> facts_ = std::make_shared<SegmentFacts>();
  Bytes noise_;
  Medium medium_;
  Memory memory_;
  Bytes stored_;
  Bytes expected_memory_ = Bytes(kMemoryBytes);
  Engine engine_;
  Segment segment_;
  std::size_t runs_ = 0;
};

}  // namespace headrace::testing
