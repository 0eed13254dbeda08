#include "tensors/target.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tensors/index.hpp"

namespace headrace::detail::tensors {

Target::Target(const Engine& engine, std::string_view name, std::uint64_t size, bool overwrite,
               Interrupter& interrupter)
    : turn_(name, interrupter) {
  if (SegmentName::parse(name).kind != SegmentKind::file) {
    segment_ = engine.open(name, Mode::read_write, {.overwrite = overwrite});
    if (size <= segment_->size()) return;
    throw Error(Code::no_space,
                fmt::format("{}: cannot save to it: it holds {} bytes, and the checkpoint has {}",
                            name, segment_->size(), size));
  }
  if (is_index(name)) {
    throw Error(Code::invalid_argument,
                fmt::format("{}: cannot save to it: a .json file would be loaded as the index of "
                            "shards; name a .safetensors file",
                            name));
  }
  replacement_.emplace(Destination::inspect(std::string(name), "save to it"), true, DEFFILEMODE);
  try {
    segment_ = engine.open(replacement_->file().path(), Mode::read_write);
    segment_->resize(size);
  } catch (const Error& error) {
    throw replacement_->file().relabel(error);
  }
}

void Target::write(std::string_view header, const std::function<Batch()>& write_data,
                   Interrupter& interrupter) {
  if (replacement_) {
    write_file(header, write_data, interrupter);
  } else {
    write_device(header, write_data, interrupter);
  }
}

void Target::write_file(std::string_view header, const std::function<Batch()>& write_data,
                        Interrupter& interrupter) {
  try {
    const Batch head = segment_->write(header.data(), header.size(), 0);
    interrupter.wait_for(write_data());
    head.wait();
    segment_->flush();
  } catch (const Error& error) {
    throw replacement_->file().relabel(error);
  }
  replacement_->commit();
}

/// The first sector decides whether there is a checkpoint, because no crash tears a single sector.
/// The flushes keep the device's cache from changing the order.
void Target::write_device(std::string_view header, const std::function<Batch()>& write_data,
                          Interrupter& interrupter) const {
  const std::size_t first = std::clamp<std::size_t>(segment_->alignment(), 512, header.size());
  const auto put = [this](std::string_view bytes, std::uint64_t offset) {
    segment_->write(bytes.data(), bytes.size(), offset).wait();
    segment_->flush();
  };
  put(std::string(first, '\0'), 0);
  interrupter.wait_for(write_data());
  put(header.substr(first), first);
  put(header.substr(0, first), 0);
}

}  // namespace headrace::detail::tensors
