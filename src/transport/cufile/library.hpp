#pragma once

// The part of cuFile's binary interface that is used, as it is from 1.11 to 1.20. Not every CUDA
// toolkit has its header, and the library is found at run time.

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <memory>

namespace headrace::detail::cufile {

struct Status {
  int code;
  int cuda_code;
};

struct Descriptor {
  int type = 1;
  alignas(void*) int fd = -1;
  const void* file_system = nullptr;
};

struct Entry {
  int mode = 1;
  void* base = nullptr;
  off_t file_offset = 0;
  off_t buffer_offset = 0;
  std::size_t length = 0;
  void* file = nullptr;
  int is_write = 0;
  void* cookie = nullptr;
};

struct Event {
  static constexpr int kComplete = 0x10;

  void* cookie;
  int status;
  ssize_t result;
};

/// Later releases may add to it.
struct Properties {
  static constexpr unsigned kPeerToPeer = 1U << 11;

  unsigned nvidia_fs_major;
  unsigned nvidia_fs_minor;
  std::array<std::size_t, 2> sizes;
  unsigned support_flags;
  std::array<unsigned, 256> rest;
};

static_assert(sizeof(Descriptor) == 24 && sizeof(Entry) == 64 && sizeof(Event) == 24);

/// The level of statistics that tells which way reads go.
inline constexpr int kStatsForEachGpu = 3;

/// The library, with its driver open. All of the process's engines share one.
class Library {
 public:
  /// Throws `unsupported`.
  static std::shared_ptr<Library> open();

  Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  /// 1000 times the major version, and 10 times the minor.
  int version = 0;

  Status (*get_properties)(Properties*);
  Status (*register_file)(void**, Descriptor*);
  void (*deregister_file)(void*);
  Status (*register_buffer)(const void*, std::size_t, int);
  Status (*deregister_buffer)(const void*);
  ssize_t (*read)(void*, void*, std::size_t, off_t, off_t);
  ssize_t (*write)(void*, const void*, std::size_t, off_t, off_t);
  Status (*make_batch)(void**, unsigned);
  Status (*submit_batch)(void*, unsigned, Entry*, unsigned);
  Status (*collect_batch)(void*, unsigned, unsigned*, Event*, timespec*);
  Status (*cancel_batch)(void*);
  void (*destroy_batch)(void*);

  /// Null before 1.15.
  Status (*get_stats_level)(int*);
  Status (*set_stats_level)(int);
  Status (*get_stats)(void*);

 private:
  Status (*close_driver_)();
  bool started_stats_ = false;
};

/// What an error code means. The text lives as long as the process.
const char* describe_error(int code);

}  // namespace headrace::detail::cufile
