#include <algorithm>
#include <deque>

#include "tensors/format.hpp"
#include "tensors/interrupter.hpp"

namespace headrace::safetensors {
namespace {

using namespace detail::tensors;

// Allocating a model's tensors takes a good part of the time that reading them does. So requests go
// out in waves, of which the first is small, and the two overlap. Waves also bound the memory for
// requests, of which a slice needs one for each row.
constexpr std::uint64_t kFirstWaveBytes = 16 * kMiB;
constexpr std::uint64_t kMaxWaveBytes = 512 * kMiB;
constexpr std::size_t kMaxWaveRequests = 2048;
constexpr std::size_t kMaxWavesInFlight = 8;

class Waves {
 public:
  Waves(const Engine& engine, const LoadOptions& options) : engine_(engine), options_(options) {}
  Waves(const Waves&) = delete;
  Waves& operator=(const Waves&) = delete;
  ~Waves() {
    for (const Batch& batch : in_flight_) batch.cancel();
  }

  void add(const Request& request) {
    requests_.push_back(request);
    bytes_ += request.length;
    if (bytes_ >= wave_bytes_ || requests_.size() == kMaxWaveRequests) send();
  }

  void finish() {
    send();
    while (!in_flight_.empty()) land_oldest();
  }

 private:
  void send() {
    if (requests_.empty()) return;
    if (in_flight_.size() == kMaxWavesInFlight) land_oldest();
    in_flight_.push_back(engine_.submit(requests_, {.stream = options_.stream}));
    requests_.clear();
    bytes_ = 0;
    wave_bytes_ = std::min(2 * wave_bytes_, kMaxWaveBytes);
  }

  void land_oldest() {
    interrupt_.wait_for(in_flight_.front());
    in_flight_.pop_front();
  }

  const Engine& engine_;
  const LoadOptions& options_;
  Interrupter interrupt_{options_.interrupt};
  std::vector<Request> requests_;
  std::uint64_t bytes_ = 0;
  std::uint64_t wave_bytes_ = kFirstWaveBytes;
  std::deque<Batch> in_flight_;
};

}  // namespace

void Checkpoint::load(std::span<const Part> parts, const Allocate& allocate,
                      const LoadOptions& options) const {
  for (const Part& part : parts) {
    if (std::less_equal()(tensors_.data(), part.tensor_) &&
        std::less()(part.tensor_, tensors_.data() + tensors_.size())) {
      continue;
    }
    refuse_load(name_, "tensor " + quote(part.tensor().name) + " is from another checkpoint",
                Code::invalid_argument);
  }

  Waves waves(*engine_, options);
  for (const Part& part : parts) {
    auto* memory = static_cast<std::byte*>(allocate(part));
    if (part.bytes() == 0) continue;
    const Segment& shard = shards_[part.tensor().shard];
    const std::uint64_t offset = part.tensor().offset + part.skip_;
    for (std::uint64_t run = 0; run < part.runs_; ++run) {
      waves.add(Read(shard, memory + run * part.run_bytes_, part.run_bytes_,
                     offset + run * part.stride_));
    }
  }
  waves.finish();
}

}  // namespace headrace::safetensors
