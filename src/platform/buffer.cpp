#include "headrace/buffer.hpp"

#include <fmt/core.h>

#include <charconv>

#include "platform/builtin.hpp"
#include "platform/host.hpp"

namespace headrace {
namespace {

[[noreturn]] void refuse(std::string_view where, const Obstacle& obstacle) {
  throw Error(Code::unsupported,
              fmt::format("cannot use {} memory: {}; {}", where, obstacle.reason, obstacle.remedy));
}

std::shared_ptr<Device> find_device(std::string_view where) {
  if (where == "host" || where == "pinned") return detail::make_host_device();
  const std::string_view name = where.substr(0, where.find(':'));
  const std::string_view digits = name == where ? "0" : where.substr(name.size() + 1);
  int number = -1;
  if (std::from_chars(digits.begin(), digits.end(), number).ptr == digits.end() && number >= 0) {
    for (const auto& platform : detail::builtin_platforms()) {
      if (platform->name() != name) continue;
      if (const auto obstacle = platform->probe()) refuse(where, *obstacle);
      return platform->open_device(number);
    }
    if (name == "cuda") refuse(where, detail::built_without_cuda());
  }
  throw Error(Code::invalid_argument,
              fmt::format("\"{}\" is no kind of memory: use host, pinned, cuda or cuda:N", where));
}

void pin_for_accelerator_in_use(std::shared_ptr<std::byte>& memory, std::size_t size) {
  for (const auto& platform : detail::builtin_platforms()) {
    const int number = platform->device_of({});
    if (number < 0) continue;
    std::shared_ptr<void> pin = platform->open_device(number)->pin({memory.get(), size});
    memory = {memory.get(), [memory, pin](std::byte*) mutable { pin.reset(); }};
  }
}

void check_range(std::uint64_t offset, std::uint64_t length, std::uint64_t size) {
  if (offset <= size && length <= size - offset) return;
  throw Error(Code::out_of_range,
              fmt::format("{} bytes at offset {} do not fit a buffer of {}", length, offset, size));
}

}  // namespace

Buffer::Buffer(std::uint64_t size, std::string_view where)
    : device_(find_device(where)),
      memory_(size == 0 ? nullptr : device_->allocate(size)),
      size_(size) {
  if (where == "pinned" && size > 0) pin_for_accelerator_in_use(memory_, size);
}

void Buffer::store(std::uint64_t offset, std::span<const std::byte> from) const {
  check_range(offset, from.size(), size_);
  if (!from.empty()) device_->copy(data() + offset, from.data(), from.size());
}

void Buffer::load(std::uint64_t offset, std::span<std::byte> into) const {
  check_range(offset, into.size(), size_);
  if (!into.empty()) device_->copy(into.data(), data() + offset, into.size());
}

}  // namespace headrace
