// cuFile is loaded at run time, so that the benchmark builds where its header is missing.

#include <dlfcn.h>
#include <fmt/core.h>

#include <atomic>
#include <memory>

#include "gpu/rivals.hpp"

namespace headrace::bench {
namespace {

/// The layouts of `CUfileError_t`, and of a `CUfileDescr_t` for a descriptor.
struct Status {
  int error;
  int cuda_error;
};

struct Descriptor {
  int type = 1;
  alignas(void*) int fd = -1;
  const void* operations = nullptr;
};

/// Small reads are so slow that they are sampled for this long.
constexpr std::chrono::milliseconds kSampleTime(150);

template <class Function>
Function* symbol(const char* name) {
  static void* const library = ::dlopen("libcufile.so.0", RTLD_NOW);
  void* found = library == nullptr ? nullptr : ::dlsym(library, name);
  if (found == nullptr) throw std::runtime_error("libcufile.so.0 is not installed");
  return reinterpret_cast<Function*>(found);
}

void require(Status status, const char* call) {
  if (status.error != 0) throw std::runtime_error(fmt::format("{} gave {}", call, status.error));
}

class CuFile {
 public:
  CuFile(int fd, const Buffer& gpu) : gpu_(gpu.data()) {
    require(symbol<Status()>("cuFileDriverOpen")(), "cuFileDriverOpen");
    Descriptor descriptor{.fd = fd};
    require(symbol<Status(void**, Descriptor*)>("cuFileHandleRegister")(&handle_, &descriptor),
            "cuFileHandleRegister");
    // Reads work without it too.
    symbol<Status(const void*, std::size_t, int)>("cuFileBufRegister")(gpu_, gpu.size(), 0);
  }
  CuFile(const CuFile&) = delete;
  CuFile& operator=(const CuFile&) = delete;
  ~CuFile() {
    release_buffer_(gpu_);
    release_handle_(handle_);
  }

  double sample(const Workload& work, unsigned threads) const {
    std::atomic<std::size_t> next = 0;
    const auto until = std::chrono::steady_clock::now() + kSampleTime;
    const auto read_some = [&](unsigned /*thread*/) {
      check(cudaSetDevice(0));
      while (std::chrono::steady_clock::now() < until) {
        const std::size_t i = next++ % work.offsets.size();
        const ssize_t got = read_(handle_, gpu_, work.length, static_cast<off_t>(work.offsets[i]),
                                  static_cast<off_t>(work.places[i]));
        if (got != static_cast<ssize_t>(work.length)) throw std::runtime_error("cuFileRead failed");
      }
    };
    const double per_request = rate_of(work.length, [&] { in_parallel(threads, read_some); });
    return per_request * static_cast<double>(next);
  }

 private:
  using Read = ssize_t(void*, void*, std::size_t, off_t, off_t);

  Read* read_ = symbol<Read>("cuFileRead");
  Status (*release_buffer_)(const void*) = symbol<Status(const void*)>("cuFileBufDeregister");
  void (*release_handle_)(void*) = symbol<void(void*)>("cuFileHandleDeregister");
  std::byte* gpu_;
  void* handle_ = nullptr;
};

}  // namespace

std::optional<Runner> cufile_read(int fd, const Workload& work, const Buffer& gpu) {
  try {
    const auto file = std::make_shared<CuFile>(fd, gpu);
    std::vector<Runner> settings;
    for (const unsigned threads : {2U, 4U, 8U, 12U, 16U, 32U}) {
      settings.push_back({fmt::format("cuFileRead ({} threads)", threads),
                          [file, &work, threads] { return file->sample(work, threads); }});
    }
    return fastest(settings);
  } catch (const std::runtime_error& error) {
    fmt::print("cuFile does not run: {}\n", error.what());
    return std::nullopt;
  }
}

}  // namespace headrace::bench
