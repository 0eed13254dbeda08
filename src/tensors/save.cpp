#include <sys/mman.h>

#include "headrace/buffer.hpp"
#include "tensors/gather.hpp"
#include "tensors/target.hpp"

namespace headrace::safetensors {

using namespace detail::tensors;

void save(const Engine& engine, std::string_view name, std::span<const Tensor> tensors,
          const SaveOptions& options) {
  const Layout layout = lay_out(tensors, options.metadata, name);
  Interrupter interrupter(options.interrupt);
  Target target(engine, name, layout.size(), options.overwrite, interrupter);

  std::vector<Request> writes;
  writes.reserve(layout.data.size());
  std::uint64_t offset = layout.header.size();
  for (const Run& run : layout.data) {
    writes.push_back(Write(target.segment(), run.data(), run.size(), offset));
    offset += run.size();
  }
  const auto write_data = [&] {
    return engine.submit(writes, {.stream = options.stream, .more_streams = options.more_streams});
  };
  target.write(layout.header, write_data, interrupter);
}

struct Snapshot::State {
  State(const Engine& engine, std::string_view name, Layout& layout, const SaveOptions& options,
        Interrupter& interrupter)
      : target(engine, name, layout.size(), options.overwrite, interrupter),
        header(std::move(layout.header)),
        data(layout.data_bytes) {}

  Target target;
  std::string header;
  Buffer data;
};

Snapshot::Snapshot(const Engine& engine, std::string_view name, std::span<const Tensor> tensors,
                   const SaveOptions& options) {
  Layout layout = lay_out(tensors, options.metadata, name);
  Interrupter interrupter(options.interrupt);
  state_ = std::make_unique<State>(engine, name, layout, options, interrupter);
  gather(engine, layout.data, state_->data.data(), options, interrupter);
}

Snapshot::Snapshot(Snapshot&& other) noexcept = default;

Snapshot::~Snapshot() = default;

void Snapshot::save() && {
  if (!state_) throw Error(Code::invalid_argument, "the snapshot was saved already, or moved from");
  const std::unique_ptr<State> state = std::move(state_);
  const Buffer& data = state->data;
  // A data loader that forks its workers now would keep the copy for as long as they live.
  ::madvise(data.data(), data.size(), MADV_DONTFORK);
  const auto write_data = [&] {
    return state->target.segment().write(data.data(), data.size(), state->header.size(),
                                         {.priority = Priority::low});
  };
  Interrupter never;
  state->target.write(state->header, write_data, never);
}

std::future<void> save_in_background(const Engine& engine, std::string_view name,
                                     std::span<const Tensor> tensors, const SaveOptions& options) {
  return std::async(std::launch::async, &Snapshot::save, Snapshot(engine, name, tensors, options));
}

}  // namespace headrace::safetensors
