#pragma once

// Descriptors over a local socket. Nothing here blocks.

#include <sys/socket.h>

#include "base/unique_fd.hpp"

namespace headrace::detail {

/// The process at the other end. Its pid is 0 if it is out of sight, and its uid -1 on failure.
ucred peer_of(int connection);

/// Best effort: the other end may be gone.
void send_descriptor(int connection, int fd);

/// Empty if none has come.
UniqueFd receive_descriptor(int connection);

}  // namespace headrace::detail
