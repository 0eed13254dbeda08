#include "rig.hpp"

#include <cstring>
#include <random>

#include "headrace/testing/forwarding_transport.hpp"

namespace headrace::testing {
namespace {

// More than the largest slice, and little more, because every run compares all of it.
constexpr std::uint64_t kSegmentBytes = kMiB + 192 * kKiB;
// Each run takes its noise from another place within this many bytes.
constexpr std::uint64_t kNoiseShifts = 65521;

/// Passes everything on, and keeps the facts that it is shown.
class Witness final : public ForwardingTransport {
 public:
  Witness(std::shared_ptr<Transport> inner, std::shared_ptr<SegmentFacts> facts)
      : ForwardingTransport(std::move(inner)), facts_(std::move(facts)) {}

  std::optional<std::string> declines(const SegmentFacts& segment) const override {
    *facts_ = segment;
    return ForwardingTransport::declines(segment);
  }

 private:
  std::shared_ptr<SegmentFacts> facts_;
};

std::shared_ptr<Transport> usable(std::shared_ptr<Transport> transport) {
  if (const auto obstacle = transport->probe()) throw Error(Code::unsupported, obstacle->reason);
  return transport;
}

Bytes make_noise(std::size_t size) {
  std::vector<std::uint64_t> words(size / sizeof(std::uint64_t) + 1);
  std::linear_congruential_engine<std::uint64_t, 6364136223846793005U, 1, 0> generator(size);
  for (std::uint64_t& word : words) word = generator();
  Bytes noise(size);
  std::memcpy(noise.data(), words.data(), size);
  return noise;
}

EngineOptions only(const std::shared_ptr<Transport>& transport, const Memory& memory) {
  EngineOptions options{.transports = {std::string(transport->name())},
                        .extra_transports = {transport}};
  if (memory.platform) options.extra_platforms = {memory.platform};
  return options;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Transfer& transfer) {
  return out << (transfer.op == Op::read ? "read " : "write ") << transfer.length << " at "
             << transfer.offset << ", memory + " << transfer.at
             << (transfer.checksum ? ", checksum" : "");
}

Rig::Rig(const Subject& subject)
    : transport_(usable(subject.make_transport())),
      noise_(make_noise(kMemoryBytes + kNoiseShifts)),
      medium_(subject.make_medium(std::span(noise_).first(kSegmentBytes))),
      memory_(subject.make_memory(kMemoryBytes)),
      stored_(medium_.load()),
      engine_(only(std::make_shared<Witness>(transport_, facts_), memory_)),
      segment_(engine_.open(medium_.name, Mode::read_write, medium_.options)) {}

::testing::AssertionResult Rig::run(const std::vector<Transfer>& transfers, Form form) {
  const auto noise = std::span(noise_).subspan(++runs_ * 7919 % kNoiseShifts, kMemoryBytes);
  std::memcpy(expected_memory_.data(), noise.data(), noise.size());
  memory_.store(noise);
  for (const Transfer& transfer : transfers) {
    std::byte* const in_memory = expected_memory_.data() + transfer.at;
    std::byte* const in_segment = stored_.data() + transfer.offset;
    const bool read = transfer.op == Op::read;
    std::memcpy(read ? in_memory : in_segment, read ? in_segment : in_memory, transfer.length);
  }

  const std::vector<Result> results = submit(transfers, form);
  auto verdict = ::testing::AssertionSuccess();
  for (std::size_t i = 0; i < transfers.size() && verdict; ++i) {
    verdict = check(transfers[i], results.at(i)) << " (" << transfers[i] << ")";
  }
  if (verdict) verdict = same_bytes(memory_.load(), expected_memory_) << " in the memory";
  Bytes stored = medium_.load();
  if (verdict) verdict = same_bytes(stored, stored_) << " in the segment";
  // A failure must not spoil the runs that shrink it.
  stored_ = std::move(stored);
  return verdict;
}

std::vector<Result> Rig::submit(const std::vector<Transfer>& transfers, Form form) const {
  if (form == Form::vectored) return submit_vectored(transfers).results();
  std::vector<Request> requests;
  requests.reserve(transfers.size());
  for (const auto& [op, offset, length, at, checksum] : transfers) {
    requests.push_back({op, checksum, &segment_, memory_.data + at, length, offset});
  }
  if (form == Form::one_batch) return engine_.submit(requests).results();

  std::vector<Batch> batches;
  batches.reserve(requests.size());
  for (const Request& request : requests) batches.push_back(engine_.submit({request}));
  std::vector<Result> results;
  results.reserve(batches.size());
  for (const Batch& batch : batches) results.push_back(batch.result(0));
  return results;
}

Batch Rig::submit_vectored(const std::vector<Transfer>& transfers) const {
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> lengths;
  std::vector<std::uint64_t> places;
  for (const Transfer& transfer : transfers) {
    offsets.push_back(transfer.offset);
    lengths.push_back(transfer.length);
    places.push_back(transfer.at);
  }
  const Transfer first = transfers.empty() ? Transfer{} : transfers.front();
  const Pieces pieces{offsets, lengths, places};
  const BatchOptions options{.checksum = first.checksum};
  return first.op == Op::read ? segment_.readv(memory_.data, kMemoryBytes, pieces, options)
                              : segment_.writev(memory_.data, kMemoryBytes, pieces, options);
}

::testing::AssertionResult Rig::check(const Transfer& transfer, const Result& result) const {
  auto failure = ::testing::AssertionFailure();
  if (!result.ok()) return failure << result.error->what();
  if (result.bytes != transfer.length) return failure << result.bytes << " bytes were moved";
  if (result.transport != transport_->name()) return failure << "served by " << result.transport;
  std::optional<std::uint32_t> crc;
  if (transfer.checksum) {
    crc = reference_crc32c(std::span(stored_).subspan(transfer.offset, transfer.length));
  }
  if (result.crc32c != crc) {
    return failure << "the CRC32C is " << ::testing::PrintToString(result.crc32c) << ", not "
                   << ::testing::PrintToString(crc);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace headrace::testing
