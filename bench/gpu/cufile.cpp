// cuFile called directly, with none of Headrace but its declarations of the library.

#include <fmt/core.h>

#include <atomic>
#include <memory>

#include "gpu/rivals.hpp"
#include "transport/cufile/library.hpp"

namespace headrace::bench {
namespace {

using namespace detail::cufile;

/// Small reads are so slow that they are sampled for this long.
constexpr std::chrono::milliseconds kSampleTime(150);

void require(Status status, const char* call) {
  if (status.code != 0) throw std::runtime_error(fmt::format("{} gave {}", call, status.code));
}

class CuFile {
 public:
  CuFile(int fd, const Buffer& gpu) : gpu_(gpu.data()) {
    Descriptor descriptor{.fd = fd};
    require(library_->register_file(&handle_, &descriptor), "cuFileHandleRegister");
    // Reads work without it too, and Headrace may have registered it already.
    registered_ = library_->register_buffer(gpu_, gpu.size(), 0).code == 0;
  }
  CuFile(const CuFile&) = delete;
  CuFile& operator=(const CuFile&) = delete;
  ~CuFile() {
    if (registered_) library_->deregister_buffer(gpu_);
    library_->deregister_file(handle_);
  }

  /// With no `entries`, it makes blocking calls.
  double sample(const Workload& work, unsigned threads, unsigned entries) const {
    std::vector<std::shared_ptr<void>> batches;
    while (entries > 0 && batches.size() < threads) {
      void* batch = nullptr;
      require(library_->make_batch(&batch, entries), "cuFileBatchIOSetUp");
      batches.emplace_back(batch, library_->destroy_batch);
    }
    std::atomic<std::size_t> next = 0;
    const auto until = std::chrono::steady_clock::now() + kSampleTime;
    const auto read_some = [&](unsigned thread) {
      check(cudaSetDevice(0));
      std::vector<Entry> list(std::max(entries, 1U));
      while (std::chrono::steady_clock::now() < until) {
        for (Entry& entry : list) {
          const std::size_t i = next++ % work.offsets.size();
          entry = {.base = gpu_,
                   .file_offset = static_cast<off_t>(work.offsets[i]),
                   .buffer_offset = static_cast<off_t>(work.places[i]),
                   .length = work.length,
                   .file = handle_};
        }
        entries > 0 ? read_batch(batches[thread].get(), list) : read_one(list[0]);
      }
    };
    const double per_request = rate_of(work.length, [&] { in_parallel(threads, read_some); });
    return per_request * static_cast<double>(next);
  }

 private:
  static void require_whole(ssize_t got, const Entry& entry) {
    if (got != static_cast<ssize_t>(entry.length)) throw std::runtime_error("a cuFile read failed");
  }

  void read_one(const Entry& entry) const {
    require_whole(
        library_->read(handle_, gpu_, entry.length, entry.file_offset, entry.buffer_offset), entry);
  }

  void read_batch(void* batch, std::vector<Entry>& list) const {
    auto left = static_cast<unsigned>(list.size());
    require(library_->submit_batch(batch, left, list.data(), 0), "cuFileBatchIOSubmit");
    std::vector<Event> events(left);
    for (unsigned got = left; left > 0; got = left -= got) {
      timespec patience{1, 0};
      require(library_->collect_batch(batch, left, &got, events.data(), &patience),
              "cuFileBatchIOGetStatus");
      for (unsigned i = 0; i < got; ++i) require_whole(events[i].result, list[0]);
    }
  }

  std::shared_ptr<Library> library_ = Library::open();
  std::byte* gpu_;
  void* handle_ = nullptr;
  bool registered_ = false;
};

}  // namespace

std::optional<Runner> cufile_read(int fd, const Workload& work, const Buffer& gpu,
                                  bool batches_too) {
  try {
    const auto file = std::make_shared<CuFile>(fd, gpu);
    std::vector<Runner> settings;
    for (const unsigned threads : {2U, 4U, 8U, 12U, 16U, 32U}) {
      settings.push_back({fmt::format("cuFileRead ({} threads)", threads),
                          [file, &work, threads] { return file->sample(work, threads, 0); }});
      // More entries in all than it has bounce buffers would hang.
      if (!batches_too || work.length > 64 * kKiB || threads > 16) continue;
      settings.push_back(
          {fmt::format("cuFile batches ({} threads, {} entries)", threads, 32 / threads),
           [file, &work, threads] { return file->sample(work, threads, 32 / threads); }});
    }
    return fastest(settings);
  } catch (const std::runtime_error& error) {
    fmt::print("cuFile does not run: {}\n", error.what());
    return std::nullopt;
  }
}

}  // namespace headrace::bench
