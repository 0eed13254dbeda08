#pragma once

// What the C API's opaque handles are.

#include <memory>

#include "headrace/buffer.hpp"
#include "headrace/engine.hpp"
#include "headrace/headrace.h"

// NOLINTBEGIN(readability-identifier-naming): C's names.

struct hr_engine {
  headrace::Engine engine;
};

struct hr_registration {
  headrace::Registration registration;
};

struct hr_segment {
  headrace::Segment segment;
};

struct hr_buffer {
  headrace::Buffer buffer;
};

/// Owned by the caller and by each callback that has yet to run.
struct hr_batch : std::enable_shared_from_this<hr_batch> {
  ~hr_batch() {
    if (detached) batch.detach();
  }

  headrace::Batch batch;
  std::shared_ptr<hr_batch> callers_share;
  bool detached = false;
};

// NOLINTEND(readability-identifier-naming)
