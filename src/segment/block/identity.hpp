#pragma once

// Which drive a block device is, from /sys. What cannot be read there counts as absent.

#include <sys/types.h>

#include <string>

#include "headrace/segment_info.hpp"

namespace headrace::detail {

/// Printable ASCII that names the device across boots and renames. Empty if it has no identity.
///
///     nvme:eui.0025388b91c0e1a4    scsi:naa.5000c500a1b2c3d4    virtio:SERIAL
///     dm:UUID    md:UUID    loop:/path/of/image@OFFSET    ID-OF-THE-DISK/part@START
std::string stable_id(dev_t device);

/// Fills in `holders`, `model`, `serial`, `stable_id`, `numa_node` and the `nvme_` fields.
void identify(dev_t device, SegmentInfo& info);

}  // namespace headrace::detail
