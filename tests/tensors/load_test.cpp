#include <random>

#include "fixture.hpp"
#include "support/fake_accelerator.hpp"

namespace headrace::test {
namespace {

using Load = TensorsTest;

/// Decides for each byte on its own whether it is in the slice.
Bytes expected_slice(const Bytes& all, const Shape& shape, std::size_t dim, std::uint64_t begin,
                     std::uint64_t end) {
  Bytes kept;
  for (std::uint64_t at = 0; at < all.size(); ++at) {
    std::uint64_t span = all.size();
    for (std::size_t outer = 0; outer <= dim; ++outer) span /= shape[outer];
    const std::uint64_t index = at / span % shape[dim];
    if (begin <= index && index < end) kept.push_back(all[at]);
  }
  return kept;
}

TEST_F(Load, EveryDtypeComesBackWithItsShape) {
  Model model;
  for (int number = 0; number <= static_cast<int>(Dtype::u64); ++number) {
    const auto dtype = static_cast<Dtype>(number);
    model.add(std::string(to_string(dtype)), dtype, {3, 4});
  }
  save(engine, path, model.tensors);
  EXPECT_EQ(load(path), model.contents);
  const Checkpoint checkpoint(engine, path);
  for (const Tensor& tensor : model.tensors) {
    EXPECT_EQ(checkpoint.at(tensor.name).dtype, tensor.dtype);
    EXPECT_EQ(checkpoint.at(tensor.name).shape, tensor.shape);
  }
}

TEST_F(Load, OnlyChosenTensorsAreRead) {
  const Model model = small_model(1);
  save(engine, path, model.tensors);
  const std::size_t before = faults->seen().size();
  EXPECT_EQ(load(path, {.names = {{"mask", "step", "mask"}}, .cache = Cache::bypass}),
            (Contents{{"mask", model.contents.at("mask")}, {"step", model.contents.at("step")}}));
  const auto seen = faults->seen();
  for (const auto& slice : std::span(seen).subspan(before)) EXPECT_LE(slice.extent.length, kPage);
  EXPECT_THAT(opening(path, {.names = {{"mask", "bias"}}}), Fails(Code::not_found, "\"bias\""));
  EXPECT_THAT([&] { Checkpoint(engine, path).at("bias"); }, Fails(Code::not_found, "\"bias\""));
}

TEST_F(Load, RandomSlicesMatchAByteByByteModel) {
  std::mt19937_64 random(1);
  Model model;
  for (int i = 0; i < 300; ++i) {
    Shape shape(1 + random() % 4);
    for (std::uint64_t& size : shape) size = random() % 12;
    model.add(std::to_string(i), i % 2 == 0 ? Dtype::u8 : Dtype::f32, shape);
  }
  model.add("many rows", Dtype::bf16, {40'000, 1, 11});
  save(engine, path, model.tensors);

  for (const Cache cache : {Cache::use, Cache::bypass}) {
    const Checkpoint checkpoint(engine, path, {.cache = cache});
    std::vector<Part> parts;
    Contents expected;
    for (const TensorInfo& tensor : checkpoint.tensors()) {
      const bool many = tensor.name == "many rows";
      const std::size_t dim = many ? 2 : random() % tensor.shape.size();
      const std::uint64_t end = many ? 9 : random() % (tensor.shape[dim] + 1);
      const std::uint64_t begin = many ? 2 : random() % (end + 1);
      parts.push_back(Part::slice(tensor, static_cast<int>(dim), begin, end));
      EXPECT_EQ(parts.back().shape()[dim], end - begin);
      expected[tensor.name] =
          expected_slice(model.contents.at(tensor.name), tensor.shape, dim, begin, end);
    }
    EXPECT_TRUE(load_parts(checkpoint, parts) == expected);
  }
}

TEST_F(Load, EachRankGetsItsShareAlsoOfPackedElements) {
  Model model;
  model.add("w", Dtype::f4, {5, 16});
  save(engine, path, model.tensors);
  const Checkpoint checkpoint(engine, path);
  for (std::uint64_t rank = 0; rank < 4; ++rank) {
    const Part part = Part::split(checkpoint.at("w"), -1, rank, 4);
    EXPECT_EQ(part.shape(), (Shape{5, 4}));
    EXPECT_EQ(load_parts(checkpoint, {&part, 1}).at("w"),
              expected_slice(model.contents.at("w"), {5, 8}, 1, 2 * rank, 2 * rank + 2));
  }
}

TEST_F(Load, ImpossiblePartsAreRefused) {
  const TensorInfo w{.name = "w", .dtype = Dtype::f4, .shape = {5, 16}, .bytes = 40};
  EXPECT_THAT([&] { Part::slice(w, 2, 0, 1); }, Fails(Code::out_of_range, "no dimension 2"));
  EXPECT_THAT([&] { Part::slice(w, -3, 0, 1); }, Fails(Code::out_of_range, "no dimension -3"));
  EXPECT_THAT([&] { Part::slice(w, 0, 0, 6); }, Fails(Code::out_of_range, "0:6"));
  EXPECT_THAT([&] { Part::slice(w, 0, 3, 2); }, Fails(Code::out_of_range, "3:2"));
  EXPECT_THAT([&] { Part::slice(w, 1, 1, 3); }, Fails(Code::misaligned, "through a byte"));
  EXPECT_THAT([&] { Part::split(w, 0, 0, 2); }, Fails(Code::invalid_argument, "do not divide"));
  EXPECT_THAT([&] { Part::split(w, 1, 0, 0); }, Fails(Code::invalid_argument, "no rank 0"));

  save(engine, path, small_model(1).tensors);
  EXPECT_THAT([&] { load_parts(Checkpoint(engine, path), std::vector{Part(w)}); },
              Fails(Code::invalid_argument, "another checkpoint"));
}

TEST_F(Load, AFailedReadIsReported) {
  save(engine, path, small_model(1).tensors);
  faults->fail(EIO, {kMiB, 1});
  EXPECT_THAT([&] { load(path, {.cache = Cache::bypass}); }, Fails(Code::io, path));
}

TEST_F(Load, AnInterruptEndsItOnceTheDeviceLetsGo) {
  save(engine, path, small_model(1).tensors);
  const Checkpoint checkpoint(engine, path, {.cache = Cache::bypass});
  Buffer memory(2 * kMiB);
  faults->hold({kMiB, 1});
  const Interrupt interrupt = [&] {
    faults->release();
    throw std::domain_error("stop");
  };
  EXPECT_THROW(
      checkpoint.load(std::vector{Part(checkpoint.at("weight"))},
                      [&](const Part&) { return memory.data(); }, {.interrupt = interrupt}),
      std::domain_error);
}

TEST_F(Load, AcceleratorMemoryIsWrittenAfterTheWorkOnTheStream) {
  const Model model = small_model(1);
  save(engine, path, model.tensors);
  const auto accelerator = std::make_shared<FakeAccelerator>();
  const Engine with_fake({.extra_platforms = {accelerator}});
  const Checkpoint checkpoint(with_fake, path);
  const FakeMemory memory = accelerator->allocate(checkpoint.at("weight").bytes);
  const Stream stream = accelerator->make_stream();
  accelerator->block(stream);
  accelerator->launch(stream, [&] { std::ranges::fill(memory.shadow, std::byte{7}); });
  checkpoint.load(std::vector{Part(checkpoint.at("weight"))},
                  [&](const Part&) { return memory.data; },
                  {.stream = stream, .interrupt = [&] { accelerator->unblock(stream); }});
  accelerator->unblock(stream);
  accelerator->synchronize(stream);
  EXPECT_TRUE(same_bytes(memory.shadow, model.contents.at("weight")));
}

}  // namespace
}  // namespace headrace::test
