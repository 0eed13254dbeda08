#pragma once

namespace headrace::cli {

/// Runs the `headrace` command, and returns its exit status: 0 for success, 1 for a failure and 2
/// for wrong usage. It owns the process's standard streams and signals while it runs.
int run(int argc, const char* const* argv);

}  // namespace headrace::cli
