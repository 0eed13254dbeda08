#include <list>

#include "capi/boundary.hpp"
#include "capi/conversions.hpp"

using headrace::detail::Call;
using headrace::detail::guarded;

namespace {

/// An `hr_info` with all that it points to.
class OwnedInfo : public hr_info {
 public:
  explicit OwnedInfo(headrace::SegmentInfo info) : hr_info{}, info_(std::move(info)) {
    name = info_.name.c_str();
    kind = to_string(info_.kind).data();  // A literal.
    size = info_.size;
    alignment = info_.alignment;
    memory_alignment = info_.memory_alignment;
    direct_io = info_.direct_io;
    users = point_to(info_.users);
    signatures = point_to(info_.signatures);
    holders = point_to(info_.holders);
    model = info_.model.c_str();
    serial = info_.serial.c_str();
    stable_id = info_.stable_id.c_str();
    nvme_transport = info_.nvme_transport.c_str();
    nvme_subsystem = info_.nvme_subsystem.c_str();
    nvme_paths = point_to(info_.nvme_paths);
    numa_node = info_.numa_node ? static_cast<int>(*info_.numa_node) : -1;
    discard_zeroes = info_.discard_zeroes;
    cached_bytes = info_.cached_bytes ? static_cast<int64_t>(*info_.cached_bytes) : -1;
    transport = info_.transport.c_str();
    route_ = headrace::detail::to_c(info_.route);
    route = route_.data();
    route_count = route_.size();
    stripe = info_.stripe;
    for (const headrace::SegmentInfo& member : info_.members) {
      members_.push_back(owned_members_.emplace_back(member));
    }
    members = members_.data();
    member_count = members_.size();
  }

 private:
  hr_strings point_to(const std::vector<std::string>& strings) {
    std::vector<const char*>& list = lists_.emplace_back();
    for (const std::string& text : strings) list.push_back(text.c_str());
    return {list.data(), list.size()};
  }

  const headrace::SegmentInfo info_;
  std::list<std::vector<const char*>> lists_;
  std::vector<hr_route_choice> route_;
  std::list<OwnedInfo> owned_members_;
  std::vector<hr_info> members_;
};

}  // namespace

hr_code hr_segment_info(hr_segment* segment, const hr_info** info) {
  return guarded(__func__, [&](Call call) {
    const hr_info*& made = call.output(info, "info");
    made = new OwnedInfo(call.need(segment, "segment")->segment.info());
  });
}

void hr_info_destroy(const hr_info* info) { delete static_cast<const OwnedInfo*>(info); }
