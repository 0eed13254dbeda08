#pragma once

// Who uses a block device, its partitions or the disk that it is on, as phrases for people. Users
// in other namespaces, and other users' processes, may be out of sight.

#include <sys/types.h>

#include <string>
#include <vector>

namespace headrace::detail {

/// Mounts, swap and stacked devices, such as "its partition nvme1n1p2 is mounted at /home".
std::vector<std::string> kernel_users(dev_t device);

/// Phrases such as "it is open for writing in process 812 (fio)", with the range if it has reserved
/// one. The kernel does not tell which descriptor has the exclusive claim.
struct ProcessUsers {
  std::vector<std::string> writers;
  std::vector<std::string> readers;
};

/// Leaves out this process's descriptor `own_fd`.
ProcessUsers process_users(dev_t device, int own_fd = -1);

}  // namespace headrace::detail
