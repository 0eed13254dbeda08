#include "tensors/gather.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <set>
#include <thread>

#include "base/threads.hpp"
#include "headrace/buffer.hpp"
#include "headrace/platform.hpp"

namespace headrace::detail::tensors {
namespace {

// Fresh pages take a thread longer to fill than PCIe takes to bring the bytes, and pinning them
// all would take longer still. So many threads each copy through one pinned chunk.
constexpr std::size_t kMaxThreads = 16;
constexpr std::size_t kStepsThatEarnAThread = 4;
constexpr std::chrono::microseconds kStreamPollPeriod{100};

/// At most a chunk, from one device.
struct Step {
  /// Null for host memory.
  Device* device = nullptr;
  std::byte* into = nullptr;
  std::uint32_t bytes = 0;
  std::vector<CopyPiece> pieces{};
};

std::vector<Step> plan(const Engine& engine, std::span<const Run> runs, std::byte* into) {
  std::vector<Step> steps;
  for (Run run : runs) {
    Device* device = engine.device_of(run.data()).get();
    while (!run.empty()) {
      if (steps.empty() || steps.back().device != device || steps.back().bytes == kMaxChunkBytes ||
          steps.back().pieces.size() == kMaxCopyPieces) {
        steps.push_back({device, into});
      }
      Step& step = steps.back();
      const auto length =
          static_cast<std::uint32_t>(std::min(run.size(), kMaxChunkBytes - step.bytes));
      step.pieces.push_back({const_cast<std::byte*>(run.data()), step.bytes, length});
      step.bytes += length;
      into += length;
      run = run.subspan(length);
    }
  }
  return steps;
}

void follow(const Engine& engine, Stream stream, std::span<const Step> steps,
            Interrupter& interrupter) {
  std::set<Device*> owners;
  if (stream.handle == nullptr) {
    for (const Step& step : steps) owners.insert(step.device);
    owners.erase(nullptr);
  } else if (Device* owner = engine.device_of(stream).get()) {
    owners.insert(owner);
  } else {
    throw Error(Code::invalid_argument, "the save's stream belongs to no accelerator in use");
  }
  for (Device* owner : owners) {
    const std::unique_ptr<Event> event = owner->record(stream);
    while (event && !event->finished()) {
      interrupter.check();
      std::this_thread::sleep_for(kStreamPollPeriod);
    }
  }
}

/// One thread's way out of one accelerator.
class Stage {
 public:
  explicit Stage(Device& device)
      : pin_(device.pin({chunk_.data(), chunk_.size()})),
        copier_(device.make_copier({chunk_.data(), chunk_.size()})) {}

  void take(const Step& step) {
    copier_->start(Op::write, step.pieces);
    while (!copier_->finished()) std::this_thread::yield();
    std::memcpy(step.into, chunk_.data(), step.bytes);
  }

 private:
  Buffer chunk_{kMaxChunkBytes};
  std::shared_ptr<void> pin_;
  std::unique_ptr<Copier> copier_;
};

void take_steps(std::span<const Step> steps, std::atomic<std::size_t>& next,
                Interrupter& interrupter) {
  std::map<Device*, Stage> stages;
  try {
    for (std::size_t index = next++; index < steps.size(); index = next++) {
      interrupter.check();
      const Step& step = steps[index];
      if (step.device != nullptr) {
        stages.try_emplace(step.device, *step.device).first->second.take(step);
        continue;
      }
      for (const CopyPiece& piece : step.pieces) {
        std::memcpy(step.into + piece.chunk_offset, piece.memory, piece.length);
      }
    }
  } catch (...) {
    next = steps.size();
    throw;
  }
}

}  // namespace

void gather(const Engine& engine, std::span<const Run> runs, std::byte* into,
            const SaveOptions& options, Interrupter& interrupter) {
  const std::vector<Step> steps = plan(engine, runs, into);
  follow(engine, options.stream.value_or(Stream{}), steps, interrupter);
  for (const Stream stream : options.more_streams) follow(engine, stream, steps, interrupter);
  const std::size_t threads =
      std::min({steps.size() / kStepsThatEarnAThread, kMaxThreads, std::size_t{usable_cpus()}});
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < threads; ++i) {
    helpers.push_back(std::async(std::launch::async, [&] {
      Interrupter never;
      take_steps(steps, next, never);
    }));
  }
  take_steps(steps, next, interrupter);
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace headrace::detail::tensors
