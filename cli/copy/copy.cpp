#include <fmt/core.h>
#include <sys/stat.h>

#include <chrono>
#include <cstdio>
#include <fstream>

#include "cli/commands.hpp"
#include "cli/copy/pipeline.hpp"
#include "cli/signal_cleanup.hpp"
#include "headrace/replacement.hpp"

namespace headrace::cli {
namespace {

/// With `bypass`, verification reads what the device holds and not what the kernel remembers.
constexpr Cache kDestinationCache = Cache::bypass;

struct Outcome {
  /// The destination's.
  std::string transport;
  std::uint32_t crc = 0;
};

void refuse_overlap(const Segment& source, const Segment& destination) {
  if (!source.overlaps(destination)) return;
  throw Error(Code::invalid_argument,
              fmt::format("{}: cannot copy to it: it overlaps the source {}; choose a destination "
                          "that shares no bytes with it",
                          destination.name(), source.name()));
}

/// Files such as those in /proc claim to be empty, and would be copied as that.
void refuse_false_size(const Segment& source) {
  if (source.size() > 0) return;
  if (std::ifstream(SegmentName::parse(source.name()).path).peek() == EOF) return;
  throw Error(Code::unsupported, fmt::format("{}: cannot copy it: it has contents but reports no "
                                             "size; read it with a tool such as cat",
                                             source.name()));
}

/// A device may hold anything, so its image is private.
mode_t mode_for_copy_of(const std::string& source) {
  const SegmentName name = SegmentName::parse(source);
  struct stat status {};
  const bool is_file = name.kind == SegmentKind::file && ::stat(name.path.c_str(), &status) == 0;
  return is_file ? status.st_mode & ACCESSPERMS : S_IRUSR | S_IWUSR;
}

Outcome transfer(const Segment& source, const Segment& destination, const CopySettings& settings) {
  const std::uint32_t crc =
      run_pass({&source, &destination, source.size(), settings.memory, settings.verify});
  destination.flush();
  if (settings.verify) {
    const std::uint32_t stored =
        run_pass({.from = &destination, .length = source.size(), .checksum = true});
    if (stored != crc) {
      throw Error(
          Code::corrupt,
          fmt::format("{}: verification failed: it reads back with CRC32C {:08x}, and the "
                      "source has {:08x}; check the device, and that nothing else writes it",
                      destination.name(), stored, crc));
    }
  }
  return {destination.info().transport, crc};
}

Outcome copy_to_device(const Engine& engine, const Segment& source, const CopySettings& settings) {
  Segment device = engine.open(settings.to);
  refuse_overlap(source, device);
  if (source.size() > device.size()) {
    throw Error(Code::no_space,
                fmt::format("{}: cannot copy to it: it holds {} bytes, and {} has {}",
                            device.name(), device.size(), source.name(), source.size()));
  }
  device = engine.open(settings.to, Mode::read_write,
                       {.overwrite = settings.overwrite, .cache = kDestinationCache});
  return transfer(source, device, settings);
}

Outcome copy_to_file(const Engine& engine, const Segment& source, const CopySettings& settings) {
  const Destination destination = Destination::inspect(settings.to, "copy to it");
  if (destination.existing) refuse_overlap(source, engine.open(settings.to));
  const SignalCleanup cleanup;
  Replacement replacement(destination, settings.overwrite, mode_for_copy_of(settings.from));
  Outcome outcome;
  try {
    const Segment file =
        engine.open(replacement.file().path(), Mode::read_write, {.cache = kDestinationCache});
    // The folder itself may be on the source device.
    refuse_overlap(source, file);
    file.resize(source.size());
    outcome = transfer(source, file, settings);
  } catch (const Error& error) {
    throw replacement.file().relabel(error);
  }
  replacement.commit();
  return outcome;
}

}  // namespace

Report copy(const CopySettings& settings) {
  using Clock = std::chrono::steady_clock;
  const Engine engine(settings.engine);
  const Segment source = engine.open(settings.from);
  refuse_false_size(source);

  const Clock::time_point start = Clock::now();
  const Outcome outcome = SegmentName::parse(settings.to).kind == SegmentKind::file
                              ? copy_to_file(engine, source, settings)
                              : copy_to_device(engine, source, settings);
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();

  const double bytes_per_second = static_cast<double>(source.size()) / seconds;
  const std::string crc = fmt::format("{:08x}", outcome.crc);
  return {{{"from", settings.from},
           {"to", settings.to},
           {"bytes", source.size()},
           {"seconds", seconds},
           {"bytes_per_second", bytes_per_second},
           {"memory", settings.memory},
           {"transport", outcome.transport},
           {"verified", settings.verify},
           {"crc32c", settings.verify ? Field::Value(crc) : Field::Value()}},
          fmt::format("Copied {} to {} in {:.2f} s ({}){}\n", format_size(source.size()),
                      settings.to, seconds, format_rate(bytes_per_second),
                      settings.verify ? ", verified with CRC32C " + crc : "")};
}

}  // namespace headrace::cli
