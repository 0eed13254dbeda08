#pragma once

#include <string>

#include "tensors/interrupter.hpp"

namespace headrace::detail::tensors {

/// The sole right, within this process, to save to one place. Without it, a slow save in the
/// background could land on top of a newer one. Any thread may destroy it.
class Turn {
 public:
  /// Blocks while another has the turn at `name`, however it spelled that.
  Turn(std::string_view name, Interrupter& interrupter);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  struct Table;

  static Table& table();

  Table& table_ = table();
  std::string place_;
};

}  // namespace headrace::detail::tensors
