#include "support/media.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <cstring>

#include "headrace/buffer.hpp"
#include "support/loop_device.hpp"

namespace headrace::test {
namespace {

using detail::UniqueFd;
using headrace::testing::Medium;
using headrace::testing::same_bytes;

constexpr std::size_t kPage = 4096;

/// Leaves the page cache as it is.
Bytes read_directly(const std::string& path) {
  const std::size_t size = std::filesystem::file_size(path);
  const Buffer buffer(size / kPage * kPage + kPage);
  const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC));
  EXPECT_EQ(::pread(fd.get(), buffer.data(), buffer.size(), 0), size);
  Bytes bytes(size);
  buffer.load(0, bytes);
  return bytes;
}

void cache_stripes(const std::string& path, std::size_t size) {
  const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  ::posix_fadvise(fd.get(), 0, 0, POSIX_FADV_RANDOM);
  Bytes stripe(160 * kKiB);
  for (std::size_t offset = 0; offset < size; offset += 256 * kKiB) {
    EXPECT_GT(::pread(fd.get(), stripe.data(), stripe.size(), static_cast<off_t>(offset)), 0);
  }
}

}  // namespace

MediumFactory file_medium(Cache cache, FileState state) {
  return [=](std::span<const std::byte> contents) {
    const auto folder =
        std::make_shared<TempDir>(state == FileState::on_tmpfs ? "/dev/shm" : "/var/tmp");
    const std::string path = *folder / "medium.bin";
    write_file(path, contents);
    std::filesystem::resize_file(path, contents.size() + 1234);
    drop_from_cache(path);
    const auto load = [folder, path, state] {
      if (state == FileState::on_tmpfs) return read_file(path);
      Bytes bytes = read_directly(path);
      // Direct writes evict what they cover, so the stripes are renewed.
      if (state == FileState::partly_cached) cache_stripes(path, bytes.size());
      return bytes;
    };
    return Medium{"file://" + path, {.cache = cache}, load};
  };
}

MediumFactory device_medium(std::uint32_t sector_bytes, Part part) {
  return [=](std::span<const std::byte> contents) {
    if (const auto why = LoopDevice::unavailable()) throw Error(Code::unsupported, *why);
    const std::size_t size = contents.size();
    LoopOptions options{.size = part == Part::whole ? size : size + kMiB + 64 * kKiB,
                        .sector_size = sector_bytes};
    if (part == Part::partition) options.partitions = {size};
    const auto disk = std::make_shared<LoopDevice>(options);

    std::string name = disk->name(part == Part::partition ? 1 : 0);
    std::size_t start = part == Part::partition ? disk->start(1) : 0;
    if (part == Part::range) {
      start = std::size_t{3} * sector_bytes;
      name += fmt::format("?offset={}&size={}", start, size);
    }
    const UniqueFd image(::open(disk->image().c_str(), O_WRONLY | O_CLOEXEC));
    EXPECT_EQ(::pwrite(image.get(), contents.data(), size, static_cast<off_t>(start)), size);

    const auto load = [disk, start, size, first = read_file(disk->image())] {
      Bytes now = read_file(disk->image());
      Bytes inside(size);
      std::memcpy(inside.data(), &now[start], size);
      std::memcpy(&now[start], &first[start], size);
      EXPECT_TRUE(same_bytes(now, first)) << "outside the segment";
      return inside;
    };
    return Medium{name, {}, load};
  };
}

}  // namespace headrace::test
