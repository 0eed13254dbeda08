#include "transport/cufile/library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <map>
#include <mutex>

#include "base/exit_guard.hpp"
#include "base/fork.hpp"
#include "headrace/error.hpp"

namespace headrace::detail::cufile {
namespace {

template <class Function>
void find(void* library, const char* name, Function*& function, bool required = true) {
  function = reinterpret_cast<Function*>(::dlsym(library, name));
  if (function == nullptr && required) {
    throw Error(Code::unsupported, fmt::format("this cuFile is too old: it has no {}", name));
  }
}

/// So that one engine's opening cannot cross another's closing.
std::mutex opening;

}  // namespace

std::shared_ptr<Library> Library::open() {
  static const ProcessMark process;
  if (process.forked()) throw Error(Code::unsupported, "cuFile does not work after a fork");
  static std::weak_ptr<Library> shared;
  const std::lock_guard lock(opening);
  std::shared_ptr<Library> library = shared.lock();
  if (!library) shared = library = std::make_shared<Library>();
  return library;
}

Library::Library() {
  // It is never unloaded: it leaves threads and exit handlers behind.
  void* library = ::dlopen("libcufile.so.0", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) throw Error(Code::unsupported, "NVIDIA's libcufile.so.0 was not found");
  // PyTorch brings cuFile to machines with no GPU too, where starting it would spin for ever.
  if (::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    throw Error(Code::unsupported, "the NVIDIA driver's libcuda.so.1 was not found");
  }
  Status (*open_driver)() = nullptr;
  Status (*get_version)(int*) = nullptr;
  find(library, "cuFileDriverOpen", open_driver);
  find(library, "cuFileDriverClose_v2", close_driver_);
  find(library, "cuFileGetVersion", get_version);
  find(library, "cuFileDriverGetProperties", get_properties);
  find(library, "cuFileHandleRegister", register_file);
  find(library, "cuFileHandleDeregister", deregister_file);
  find(library, "cuFileBufRegister", register_buffer);
  find(library, "cuFileBufDeregister", deregister_buffer);
  find(library, "cuFileRead", read);
  find(library, "cuFileWrite", write);
  find(library, "cuFileBatchIOSetUp", make_batch);
  find(library, "cuFileBatchIOSubmit", submit_batch);
  find(library, "cuFileBatchIOGetStatus", collect_batch);
  find(library, "cuFileBatchIOCancel", cancel_batch);
  find(library, "cuFileBatchIODestroy", destroy_batch);
  find(library, "cuFileGetStatsL3", get_stats, false);
  find(library, "cuFileGetStatsLevel", get_stats_level, get_stats != nullptr);
  find(library, "cuFileSetStatsLevel", set_stats_level, get_stats != nullptr);
  Status (*start_stats)() = nullptr;
  find(library, "cuFileStatsStart", start_stats, get_stats != nullptr);

  const ExitGuard guard;
  const int code = guard ? open_driver().code : -1;
  if (code != 0)
    throw Error(Code::unsupported, fmt::format("cuFile does not start: {}", describe_error(code)));
  get_version(&version);
  // Starting or stopping the statistics beside I/O crashes it, but changing their level does not.
  // So they are started now, and turned down until a probe needs them.
  int level = -1;
  if (get_stats != nullptr && get_stats_level(&level).code == 0 && level == 0) {
    set_stats_level(kStatsForEachGpu);
    started_stats_ = start_stats().code == 0;
    set_stats_level(0);
  }
  ExitGuard::install();
}

Library::~Library() {
  const ExitGuard guard;
  if (!guard) return;
  const std::lock_guard lock(opening);
  // At level 0 it would not free the statistics.
  if (started_stats_) set_stats_level(kStatsForEachGpu);
  close_driver_();
  if (started_stats_) set_stats_level(0);
}

const char* describe_error(int code) {
  static const std::map<int, const char*> meanings{
      {5001, ": it cannot reach the driver or a GPU"},
      {5007, ": it does not support this machine"},
      {5008, ": it does not support this file"},
      {5011, ": a CUDA call failed"},
      {5012, ": the pointer is not valid"},
      {5014, ": the range runs past its allocation"},
      {5018, ": it does not support this kind of file"},
      {5019, ": it does not support the way that the file is open"},
      {5027, ": it does not take this file system, or udev has no record of it"},
      {5034, ": its settings turn it off for this file"},
  };
  static std::mutex mutex;
  static auto* const texts = new std::map<int, std::string>;
  const auto meaning = meanings.find(code);
  const std::lock_guard lock(mutex);
  return texts
      ->try_emplace(code, fmt::format("cuFile error {}{}", code,
                                      meaning != meanings.end() ? meaning->second : ""))
      .first->second.c_str();
}

}  // namespace headrace::detail::cufile
