#include "capi/boundary.hpp"
#include "headrace/crc32c.hpp"
#include "headrace/engine.hpp"

using headrace::detail::Call;
using headrace::detail::guarded;

const char* hr_version() { return headrace::version().data(); }  // A literal.

hr_code hr_parse_size(const char* text, uint64_t* bytes) {
  return guarded(__func__, [&](Call call) {
    *call.need(bytes, "bytes") = headrace::parse_size(call.need(text, "text"));
  });
}

hr_code hr_crc32c(const void* data, size_t length, uint32_t* crc) {
  return guarded(__func__, [&](Call call) {
    const auto bytes = call.array(static_cast<const std::byte*>(data), length, "data");
    *crc = headrace::crc32c(bytes, *call.need(crc, "crc"));
  });
}

hr_code hr_diagnose(void (*visit)(const hr_diagnosis* diagnosis, void* context), void* context) {
  return guarded(__func__, [&](Call call) {
    call.need(visit, "visit");
    for (const headrace::Diagnosis& found : headrace::diagnose()) {
      const hr_diagnosis diagnosis{found.kind.c_str(), found.name.c_str(), found.usable,
                                   found.detail.c_str(), found.remedy.c_str()};
      visit(&diagnosis, context);
    }
  });
}
