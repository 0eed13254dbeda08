#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/replacement.hpp"
#include "tensors/layout.hpp"
#include "tensors/turn.hpp"

namespace headrace::detail::tensors {

/// Where a checkpoint is about to be saved. What is there does not change before `write`.
class Target {
 public:
  /// Waits for its turn, runs the guards, and makes sure of room for `size` bytes.
  Target(const Engine& engine, std::string_view name, std::uint64_t size, bool overwrite,
         Interrupter& interrupter);

  const Segment& segment() const { return *segment_; }

  /// `write_data` starts the writing of all that follows the header.
  void write(std::string_view header, const std::function<Batch()>& write_data,
             Interrupter& interrupter);

 private:
  void write_file(std::string_view header, const std::function<Batch()>& write_data,
                  Interrupter& interrupter);
  void write_device(std::string_view header, const std::function<Batch()>& write_data,
                    Interrupter& interrupter) const;

  Turn turn_;
  /// Empty for a device.
  std::optional<Replacement> replacement_;
  std::optional<Segment> segment_;
};

}  // namespace headrace::detail::tensors
