#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/fork.hpp"
#include "base/task_thread.hpp"
#include "headrace/engine.hpp"
#include "observe/log.hpp"
#include "observe/meter.hpp"
#include "observe/trace.hpp"
#include "runtime/activity.hpp"
#include "runtime/domains.hpp"
#include "runtime/lane_registry.hpp"
#include "runtime/rules.hpp"

namespace headrace::detail {

class OpenSegment;

/// All that an engine owns. Segments and batches keep the object alive, but `close` gives back its
/// threads, rings and staging memory.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  /// The options have been through `resolve_settings`.
  explicit Runtime(const EngineOptions& options);

  const ProcessMark& process() const { return process_; }
  const Rules& rules() const { return rules_; }
  LaneRegistry& lanes() { return lanes_; }
  Domains& domains() { return domains_; }
  const Log& log() const { return log_; }
  Meters& meters() { return meters_; }
  /// Null unless one is being written.
  Trace* trace() const { return trace_.get(); }

  /// Three threads, so that a slow callback or a blocked accelerator call delays no deadline.
  TaskThread& deadlines() { return deadlines_; }
  TaskThread& streams() { return streams_; }
  TaskThread& callbacks() { return callbacks_; }

  std::shared_ptr<OpenSegment> open(std::string_view name, Mode mode, const OpenOptions& options);
  void segment_closed(OpenSegment& segment);

  Registration register_memory(std::span<std::byte> memory);

  /// Throws if the engine is closed, or was made before a fork.
  void require_usable() const;

  void close();

 private:
  ProcessMark process_;
  Log log_;
  Rules rules_;
  Meters meters_;
  LaneRegistry lanes_;
  Domains domains_;
  std::unique_ptr<Trace> trace_;
  TaskThread deadlines_{"headrace-timer"};
  TaskThread streams_{"headrace-stream"};
  TaskThread callbacks_{"headrace-notify"};

  std::atomic<bool> closed_ = false;
  std::once_flag shut_down_;
  Activity opening_;
  std::mutex mutex_;
  std::map<OpenSegment*, std::weak_ptr<OpenSegment>> segments_;
};

/// Drops a reference to what a parent process made, without ever destroying it: its threads are
/// gone, and its locks may be held.
void abandon_after_fork(std::shared_ptr<const void> state);

}  // namespace headrace::detail
