#include "headrace/testing/faulty_transport.hpp"

#include <algorithm>
#include <cerrno>
#include <random>
#include <unordered_map>

#include "fault_rules.hpp"
#include "short_transfer.hpp"

namespace headrace::testing {
namespace {

using Clock = std::chrono::steady_clock;

class FaultyChannel final : public Channel {
 public:
  FaultyChannel(std::unique_ptr<Channel> inner, std::shared_ptr<FaultRules> rules)
      : inner_(std::move(inner)),
        rules_(std::move(rules)),
        faults_(rules_->join(*inner_)),
        random_(faults_.seed) {}
  ~FaultyChannel() override { rules_->leave(*inner_); }

  std::unique_ptr<SubBatch> allocate() override { return std::make_unique<Share>(*this); }

  void poll(std::vector<Slice*>& ended, Timeout timeout) noexcept override {
    const Timeout next_start = start_due_slices();
    if (next_start && (!timeout || *next_start < *timeout)) timeout = next_start;
    if (!finished_.empty()) timeout = std::chrono::nanoseconds::zero();
    std::vector<Slice*> steps;
    inner_->poll(steps, timeout);
    for (Slice* step : steps) end_step(step);
    hand_back(ended);
  }

  void wake() noexcept override { inner_->wake(); }
  void forget(const SegmentFacts& segment) noexcept override { inner_->forget(segment); }
  void add_memory(std::span<std::byte> memory) noexcept override { inner_->add_memory(memory); }
  void remove_memory(std::span<std::byte> memory) noexcept override {
    inner_->remove_memory(memory);
  }

 private:
  class Share final : public SubBatch {
   public:
    explicit Share(FaultyChannel& channel)
        : channel_(channel), inner_(channel.inner_->allocate()) {}
    void submit(Slice& slice) noexcept override { channel_.take(slice, *inner_); }
    void cancel() noexcept override { channel_.cancel(*inner_); }

   private:
    FaultyChannel& channel_;
    std::unique_ptr<SubBatch> inner_;
  };

  struct Flight {
    Slice* slice = nullptr;
    SubBatch* inner = nullptr;
    std::optional<std::uint64_t> hold{};
    Clock::time_point due{};
    std::shared_ptr<ShortTransfer> part{};
  };

  bool happens(double chance) { return std::bernoulli_distribution(chance)(random_); }

  void take(Slice& slice, SubBatch& inner) {
    Flight flight{&slice, &inner, rules_->admit(slice)};
    if (happens(faults_.late_chance)) {
      flight.due = Clock::now() + faults_.max_delay * static_cast<int>(1 + random_() % 100) / 100;
    }
    waiting_.push_back(flight);
  }

  void cancel(SubBatch& inner) {
    std::erase_if(waiting_, [&](const Flight& flight) {
      if (flight.inner != &inner || flight.hold) return false;
      finish(*flight.slice, -ECANCELED);
      return true;
    });
    inner.cancel();
  }

  /// Gives the time until the next late slice is due.
  Timeout start_due_slices() {
    const auto now = Clock::now();
    Timeout next;
    std::erase_if(waiting_, [&](const Flight& flight) {
      if (flight.hold && rules_->still_held(*flight.hold)) return false;
      if (flight.due > now) {
        next = std::min(next.value_or(std::chrono::nanoseconds::max()), flight.due - now);
        return false;
      }
      start(flight);
      return true;
    });
    return next;
  }

  void start(Flight flight) {
    Slice& slice = *flight.slice;
    if (const auto system_errno = rules_->errno_for(slice)) return finish(slice, -*system_errno);
    if (happens(faults_.retry_chance)) return finish(slice, happens(0.5) ? -EINTR : -EAGAIN);
    const std::uint64_t length = length_of(slice);
    if (length > 1 && slice.device < 0 && happens(faults_.short_chance)) {
      flight.part = std::make_shared<ShortTransfer>(slice, short_count(slice, length));
    }
    issue(flight);
  }

  /// Half of the counts are whole sectors, as a real device's are.
  std::uint64_t short_count(const Slice& slice, std::uint64_t length) {
    const std::uint64_t count = 1 + random_() % (length - 1);
    const std::uint64_t sectors = count - count % slice.segment->alignment;
    return sectors > 0 && happens(0.5) ? sectors : count;
  }

  void issue(const Flight& flight) {
    Slice& step = flight.part ? flight.part->step() : *flight.slice;
    issued_.emplace(&step, flight);
    flight.inner->submit(step);
  }

  void end_step(Slice* step) {
    const Flight flight = issued_.at(step);
    issued_.erase(step);
    if (flight.part && !flight.part->advance()) return issue(flight);
    finished_.push_back(flight.slice);
  }

  void finish(Slice& slice, std::int64_t result) {
    slice.result = result;
    finished_.push_back(&slice);
  }

  void hand_back(std::vector<Slice*>& ended) {
    for (Slice* slice : finished_) {
      (happens(faults_.reorder_chance) ? overtaken_ : ended).push_back(slice);
    }
    finished_.clear();
    // With nothing issued, nothing could overtake them any more.
    while (!overtaken_.empty() && (issued_.empty() || happens(0.5))) {
      ended.push_back(overtaken_.back());
      overtaken_.pop_back();
    }
  }

  std::unique_ptr<Channel> inner_;
  std::shared_ptr<FaultRules> rules_;
  Faults faults_;
  std::mt19937_64 random_;
  std::vector<Flight> waiting_;
  std::unordered_map<Slice*, Flight> issued_;
  std::vector<Slice*> finished_;
  std::vector<Slice*> overtaken_;
};

}  // namespace

FaultyTransport::FaultyTransport(std::shared_ptr<Transport> inner, const Faults& faults)
    : ForwardingTransport(std::move(inner)), rules_(std::make_shared<FaultRules>(faults)) {}

void FaultyTransport::fail(int system_errno, Extent extent) { rules_->fail(system_errno, extent); }
void FaultyTransport::heal() { rules_->heal(); }
void FaultyTransport::hold(Extent extent) { rules_->hold(extent); }
void FaultyTransport::release() { rules_->release(); }
bool FaultyTransport::await_held(std::size_t count) const { return rules_->await_held(count); }
std::vector<SeenSlice> FaultyTransport::seen() const { return rules_->seen(); }

std::unique_ptr<Channel> FaultyTransport::open_channel(const ChannelOptions& options) {
  return std::make_unique<FaultyChannel>(ForwardingTransport::open_channel(options), rules_);
}

}  // namespace headrace::testing
