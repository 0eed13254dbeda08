#pragma once

#include <gmock/gmock.h>

#include <map>
#include <string>

#include "headrace/safetensors.hpp"
#include "support/workbench.hpp"

namespace headrace::test {

using namespace safetensors;

using Contents = std::map<std::string, Bytes>;

inline void put_text(const std::string& path, std::string_view text) {
  write_file(path, std::as_bytes(std::span(text)));
}

inline std::string length_field(std::uint64_t length) {
  return {reinterpret_cast<const char*>(&length), sizeof length};
}

/// Writes a file by hand, not through the code under test.
inline void write_raw(const std::string& path, const std::string& json, const Bytes& data = {}) {
  put_text(path, length_field(json.size()) + json +
                     std::string(reinterpret_cast<const char*>(data.data()), data.size()));
}

inline Contents load_parts(const Checkpoint& checkpoint, std::span<const safetensors::Part> parts) {
  Contents contents;
  checkpoint.load(parts, [&](const safetensors::Part& part) {
    return (contents[part.tensor().name] = Bytes(part.bytes())).data();
  });
  return contents;
}

inline std::vector<safetensors::Part> whole(const Checkpoint& checkpoint) {
  return {checkpoint.tensors().begin(), checkpoint.tensors().end()};
}

/// Tensors of random bytes in host memory.
struct Model {
  Model& add(const std::string& name, Dtype dtype, const Shape& shape) {
    std::uint64_t bits = bits_of(dtype);
    for (const std::uint64_t size : shape) bits *= size;
    Bytes& bytes = contents[name] = random_bytes(bits / 8, seed * 100'000 + tensors.size());
    tensors.push_back({name, dtype, shape, bytes.data()});
    return *this;
  }

  std::uint64_t seed = 0;
  Contents contents{};
  std::vector<Tensor> tensors{};
};

inline Model small_model(std::uint64_t seed) {
  Model model{seed};
  model.add("mask", Dtype::boolean, {7}).add("weight", Dtype::bf16, {700, 1001});
  model.add("step", Dtype::i64, {}).add("nothing", Dtype::f32, {3, 0});
  return model;
}

class TensorsTest : public ::testing::Test {
 protected:
  Contents load(const std::string& name, const CheckpointOptions& options = {}) const {
    const Checkpoint checkpoint(engine, name, options);
    return load_parts(checkpoint, whole(checkpoint));
  }

  auto opening(const std::string& name, const CheckpointOptions& options = {}) const {
    return [=, this] { Checkpoint(engine, name, options); };
  }

  std::shared_ptr<FaultyTransport> faults = std::make_shared<FaultyTransport>(builtin_transport());
  Engine engine{{.extra_transports = {faults}}};
  TempDir dir;
  std::string path = dir / "model.safetensors";
};

}  // namespace headrace::test
