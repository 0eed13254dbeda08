#pragma once

#include <span>

#include "tensors/interrupter.hpp"
#include "tensors/layout.hpp"

namespace headrace::detail::tensors {

/// Copies runs of host or accelerator memory, end to end, into host memory, and blocks. It follows
/// the options' streams as a batch does.
void gather(const Engine& engine, std::span<const Run> runs, std::byte* into,
            const SaveOptions& options, Interrupter& interrupter);

}  // namespace headrace::detail::tensors
