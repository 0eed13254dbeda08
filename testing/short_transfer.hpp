#pragma once

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <vector>

#include "headrace/transport.hpp"

namespace headrace::testing {

/// Moves exactly the first `count` bytes of a slice, even where direct I/O has no such length: the
/// bytes pass through scratch memory, and a write first reads what it must leave as it is.
class ShortTransfer {
 public:
  ShortTransfer(Slice& whole, std::size_t count) : whole_(whole), count_(count), step_(whole) {
    const std::size_t unit = whole.direct ? whole.segment->alignment : 1;
    const std::size_t padded = (count + unit - 1) / unit * unit;
    std::size_t room = padded + whole.segment->memory_alignment;
    scratch_.resize(room);
    void* start = scratch_.data();
    piece_ = {std::align(whole.segment->memory_alignment, padded, start, room), padded};
    step_.memory = {&piece_, 1};
    step_.op = Op::read;
    if (whole.op == Op::write && padded == count) begin_write();
  }
  ShortTransfer(const ShortTransfer&) = delete;
  ShortTransfer& operator=(const ShortTransfer&) = delete;

  /// What to give to the real transport next.
  Slice& step() { return step_; }

  /// Call it when the step has ended. True if the whole slice has its result, and false if there is
  /// another step.
  bool advance() {
    if (step_.result >= 0 && step_.op != whole_.op) {
      if (static_cast<std::size_t>(step_.result) == piece_.iov_len) {
        begin_write();
        return false;
      }
      step_.result = -EAGAIN;
    }
    whole_.result = std::min(step_.result, static_cast<std::int64_t>(count_));
    if (whole_.op == Op::read && whole_.result > 0) copy(static_cast<std::size_t>(whole_.result));
    return true;
  }

 private:
  void begin_write() {
    copy(count_);
    step_.op = Op::write;
  }

  void copy(std::size_t left) {
    auto* scratch = static_cast<std::byte*>(piece_.iov_base);
    for (const iovec& piece : whole_.memory) {
      const std::size_t length = std::min(left, piece.iov_len);
      if (whole_.op == Op::read) {
        std::memcpy(piece.iov_base, scratch, length);
      } else {
        std::memcpy(scratch, piece.iov_base, length);
      }
      scratch += length;
      left -= length;
    }
  }

  Slice& whole_;
  std::size_t count_;
  std::vector<std::byte> scratch_;
  iovec piece_{};
  Slice step_;
};

}  // namespace headrace::testing
