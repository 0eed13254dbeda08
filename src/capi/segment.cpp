#include "capi/boundary.hpp"
#include "capi/handles.hpp"
#include "headrace/volume.hpp"

using headrace::detail::Call;
using headrace::detail::guarded;

namespace {

headrace::OpenOptions from_c(const hr_open_options* options, headrace::Mode mode) {
  if (options == nullptr) return {};
  headrace::OpenOptions settings{.overwrite = options->overwrite,
                                 .strict_alignment = options->strict_alignment};
  if (options->size != 0 || mode == headrace::Mode::create) settings.size = options->size;
  if (options->cache != nullptr) settings.cache = headrace::parse_cache(options->cache);
  return settings;
}

}  // namespace

hr_code hr_open(hr_engine* engine, const char* name, const char* mode,
                const hr_open_options* options, hr_segment** segment) {
  return guarded(__func__, [&](Call call) {
    hr_segment*& made = call.output(segment, "segment");
    const headrace::Engine& owner = call.need(engine, "engine")->engine;
    const headrace::Mode parsed = headrace::parse_mode(call.need(mode, "mode"));
    made = new hr_segment{owner.open(call.need(name, "name"), parsed, from_c(options, parsed))};
  });
}

void hr_close(hr_segment* segment) { delete segment; }

hr_code hr_segment_size(hr_segment* segment, uint64_t* size) {
  return guarded(__func__, [&](Call call) {
    *call.need(size, "size") = call.need(segment, "segment")->segment.size();
  });
}

hr_code hr_segment_alignment(hr_segment* segment, uint32_t* alignment) {
  return guarded(__func__, [&](Call call) {
    *call.need(alignment, "alignment") = call.need(segment, "segment")->segment.alignment();
  });
}

hr_code hr_segment_overlaps(hr_segment* segment, hr_segment* other, bool* overlaps) {
  return guarded(__func__, [&](Call call) {
    *call.need(overlaps, "overlaps") =
        call.need(segment, "segment")->segment.overlaps(call.need(other, "other")->segment);
  });
}

hr_code hr_flush(hr_segment* segment) {
  return guarded(__func__, [&](Call call) { call.need(segment, "segment")->segment.flush(); });
}

hr_code hr_resize(hr_segment* segment, uint64_t size) {
  return guarded(__func__, [&](Call call) { call.need(segment, "segment")->segment.resize(size); });
}

hr_code hr_discard(hr_segment* segment, uint64_t offset, uint64_t length) {
  return guarded(
      __func__, [&](Call call) { call.need(segment, "segment")->segment.discard(offset, length); });
}

hr_code hr_volume_create(const char* descriptor, const char* const* members, size_t member_count,
                         const hr_volume_options* options) {
  return guarded(__func__, [&](Call call) {
    const hr_volume_options given = options != nullptr ? *options : hr_volume_options{};
    headrace::create_volume(call.need(descriptor, "descriptor"),
                            call.strings(members, member_count, "members"),
                            {.stripe = given.stripe, .overwrite = given.overwrite});
  });
}
