#include "segment/block/discard.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>

#include "segment/block/loss.hpp"
#include "segment/block/topology.hpp"

namespace headrace::detail {
namespace {

/// Zero, or an errno.
int deallocate(int fd, ByteRange range, bool zeroing) {
  const auto offset = static_cast<off_t>(range.offset);
  const auto size = static_cast<off_t>(range.size);
  // The kernel drops dirty pages only for the descriptor that has the claim, and refuses others.
  if (::sync_file_range(fd, offset, size, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) !=
      0) {
    return errno;
  }
  const std::array extent{range.offset, range.size};
  // A hole in a device is Write Zeroes with leave to deallocate. It never falls back to writing.
  const int result = zeroing
                         ? ::fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size)
                         : ::ioctl(fd, BLKDISCARD, extent.data());
  return result == 0 ? 0 : errno;
}

}  // namespace

bool discard_zeroes(dev_t device) {
  const std::filesystem::path queue = folder_of(disk_of(device)) / "queue";
  return first_line(queue / "write_zeroes_max_bytes") != "0" ||
         first_line(queue / "discard_max_bytes") == "0";
}

void discard_sectors(int fd, ByteRange range, const Action& action) {
  const auto require_present = [&] {
    if (auto loss = find_loss(fd, range.offset + range.size, action.context())) throw Error(*loss);
  };
  // The kernel clips a hole to the device's end, and calls that success.
  require_present();
  const int cause = deallocate(fd, range, discard_zeroes(status_of(fd, action).st_rdev));
  require_present();
  if (cause == EOPNOTSUPP) {
    action.refuse(Code::unsupported, "the device cannot deallocate; write zeros instead", cause);
  }
  if (cause != 0) action.fail(cause);
}

}  // namespace headrace::detail
