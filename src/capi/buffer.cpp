#include "capi/boundary.hpp"
#include "capi/handles.hpp"

using headrace::detail::Call;
using headrace::detail::guarded;

hr_code hr_buffer_create(uint64_t size, const char* where, hr_buffer** buffer) {
  return guarded(__func__, [&](Call call) {
    hr_buffer*& made = call.output(buffer, "buffer");
    made = new hr_buffer{headrace::Buffer(size, call.need(where, "where"))};
  });
}

void hr_buffer_destroy(hr_buffer* buffer) { delete buffer; }

hr_code hr_buffer_data(hr_buffer* buffer, void** data) {
  return guarded(__func__, [&](Call call) {
    void*& found = call.output(data, "data");
    found = call.need(buffer, "buffer")->buffer.data();
  });
}

hr_code hr_buffer_store(hr_buffer* buffer, uint64_t offset, const void* from, size_t length) {
  return guarded(__func__, [&](Call call) {
    call.need(buffer, "buffer")
        ->buffer.store(offset, call.array(static_cast<const std::byte*>(from), length, "from"));
  });
}

hr_code hr_buffer_load(hr_buffer* buffer, uint64_t offset, void* into, size_t length) {
  return guarded(__func__, [&](Call call) {
    call.need(buffer, "buffer")
        ->buffer.load(offset, call.array(static_cast<std::byte*>(into), length, "into"));
  });
}
