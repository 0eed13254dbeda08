#pragma once

#include "headrace/engine.hpp"
#include "runtime/job.hpp"

namespace headrace::detail {

/// Plans the start of a job that is never going to run.
Explanation explain_job(const JobRef& job);

}  // namespace headrace::detail
