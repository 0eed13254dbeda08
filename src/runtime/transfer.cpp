#include "runtime/transfer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/align.hpp"
#include "runtime/domain.hpp"
#include "runtime/open_segment.hpp"
#include "segment/block/loss.hpp"

namespace headrace::detail {
namespace {

constexpr unsigned kMaxFruitlessTries = 1000;

/// What the medium, the file system or the caller's pointer causes would be the same on any route.
bool may_be_the_transports(std::int64_t result) {
  constexpr std::array kCauses{ENOSYS, EOPNOTSUPP, EINVAL, EPERM, EBADF,
                               ENOMEM, ENOBUFS,    EAGAIN, EPROTO};
  return std::ranges::find(kCauses, -result) != kCauses.end();
}

}  // namespace

Transfer::Transfer(Parcel& parcel, Extent& extent, std::span<iovec> its_memory)
    : Slice{&parcel.job().segment->facts(),
            parcel.op(),
            extent.path == Path::direct,
            extent.io_begin(),
            its_memory,
            0,
            extent.staged ? -1 : parcel.job().domain.number},
      parcel_(&parcel),
      extent_(&extent),
      needed_(op == Op::read ? extent.head + extent.length : extent.io_length()) {}

Transfer::Transfer(Parcel& parcel, Extent& extent, iovec& sector, std::uint64_t at)
    : Slice{&parcel.job().segment->facts(), Op::read, true, at, {&sector, 1}},
      parcel_(&parcel),
      extent_(&extent),
      needed_(static_cast<std::int64_t>(sector.iov_len)) {}

bool Transfer::resume_short() {
  // The kernel cancels the queued I/O of a thread that exits.
  const bool passing = result > 0 || result == -EINTR || result == -EAGAIN || result == -ECANCELED;
  if (passing && parcel_->batch().stopped()) {
    if (!extent_->error) extent_->error = parcel_->batch().stop_reason();
    return false;
  }
  const std::uint64_t moved =
      result > 0 ? align_down(result, direct ? parcel_->step().leg->unit(Op::read) : 1) : 0;
  fruitless_tries_ = moved > 0 ? 0 : fruitless_tries_ + 1;
  if (!passing || fruitless_tries_ > kMaxFruitlessTries) {
    fail();
    return false;
  }
  consume(moved);
  own_fault = nullptr;
  return true;
}

void Transfer::consume(std::uint64_t bytes) {
  offset += bytes;
  needed_ -= static_cast<std::int64_t>(bytes);
  for (; bytes >= memory.front().iov_len; memory = memory.subspan(1)) {
    bytes -= memory.front().iov_len;
  }
  memory.front().iov_base = static_cast<std::byte*>(memory.front().iov_base) + bytes;
  memory.front().iov_len -= bytes;
}

void Transfer::fail() {
  const std::uint64_t base = parcel_->job().segment->facts().base;
  const std::string what = fmt::format("{}: cannot {} {} bytes at offset {}", segment->name,
                                       parcel_->op() == Op::read ? "read" : "write",
                                       extent_->length, extent_->offset - base);
  extent_->transport_at_fault =
      !parcel_->copies_only && (own_fault != nullptr || may_be_the_transports(result));
  const std::optional<Error> loss =
      segment->kind == SegmentKind::block ? find_loss(fd(), extent_->io_end(), what) : std::nullopt;
  if (loss) {
    extent_->transport_at_fault = false;
    extent_->error = std::make_shared<Error>(*loss);
  } else if (result < 0 && own_fault != nullptr) {
    extent_->error = std::make_shared<Error>(Code::io, fmt::format("{}: {}", what, own_fault),
                                             static_cast<int>(-result));
  } else if (result < 0) {
    const Error error = Error::from_errno(static_cast<int>(-result), what);
    extent_->error = std::make_shared<Error>(error);
  } else if (op == Op::read) {
    extent_->error = std::make_shared<Error>(
        Code::out_of_range, fmt::format("{}: there is no data from offset {} on; it has shrunk "
                                        "since the request was checked",
                                        what, offset - base + result));
  } else {
    extent_->error = std::make_shared<Error>(Code::io, what + ": the device takes no more");
  }
}

}  // namespace headrace::detail
