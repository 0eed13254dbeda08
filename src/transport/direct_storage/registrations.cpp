#include "transport/direct_storage/registrations.hpp"

namespace headrace::detail {

void Registrations::add(const SegmentFacts& segment) {
  for (const int fd : {segment.direct_fd, segment.buffered_fd}) {
    const std::lock_guard lock(mutex_);
    if (fd >= 0 && !files_.contains(fd)) files_.emplace(fd, vendor_.register_file(fd));
  }
}

void Registrations::remove(const SegmentFacts& segment) {
  const std::lock_guard lock(mutex_);
  files_.erase(segment.direct_fd);
  files_.erase(segment.buffered_fd);
}

void* Registrations::file(int fd) {
  const std::shared_lock lock(mutex_);
  const auto found = files_.find(fd);
  return found != files_.end() ? found->second.get() : nullptr;
}

bool Registrations::add(std::span<std::byte> buffer) {
  std::byte* end = buffer.data() + buffer.size();
  const std::lock_guard lock(mutex_);
  const auto next = buffers_by_end_.upper_bound(buffer.data());
  if (next != buffers_by_end_.end() && next->second->memory.data() < end) return false;
  (buffers_by_end_[end] = std::make_shared<Buffer>())->memory = buffer;
  return true;
}

void Registrations::remove(std::span<std::byte> buffer) {
  const std::lock_guard lock(mutex_);
  buffers_by_end_.erase(buffer.data() + buffer.size());
}

std::shared_ptr<std::byte> Registrations::base_of(std::byte* memory, std::size_t length) {
  std::shared_lock lock(mutex_);
  const auto found = buffers_by_end_.lower_bound(memory + length);
  if (found == buffers_by_end_.end() || found->second->memory.data() > memory) return nullptr;
  const std::shared_ptr<Buffer> buffer = found->second;
  lock.unlock();
  std::call_once(buffer->tried,
                 [&] { buffer->registration = vendor_.register_buffer(buffer->memory); });
  if (!buffer->registration) return nullptr;
  return {buffer, buffer->memory.data()};
}

}  // namespace headrace::detail
