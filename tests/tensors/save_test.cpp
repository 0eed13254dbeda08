#include "fixture.hpp"
#include "support/fake_accelerator.hpp"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;

class Save : public TensorsTest {
 protected:
  Save() { save(engine, path, old.tensors); }

  void expect_only_the_old_file() {
    faults->heal();
    EXPECT_TRUE(load(path) == old.contents);
    EXPECT_EQ(std::distance(fs::directory_iterator(dir.path()), {}), 1);
  }

  const Model old = small_model(1);
  Model fresh = small_model(2);
};

TEST_F(Save, TheFileIsThePaddedHeaderAndThenTheWidestTensorsFirst) {
  Model model;
  model.add("a\"é", Dtype::u8, {3}).add("b", Dtype::f32, {1, 2});
  save(engine, path, model.tensors, {.metadata = {{"k", "line\n"}}});
  std::string json = R"({"__metadata__":{"k":"line\n"},)"
                     R"("b":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
                     R"("a\"é":{"dtype":"U8","shape":[3],"data_offsets":[8,11]}})";
  json.resize(4088, ' ');
  Bytes data = model.contents.at("b");
  for (const std::byte byte : model.contents.at("a\"é")) data.push_back(byte);
  write_raw(dir / "expected", json, data);
  EXPECT_TRUE(same_bytes(read_file(path), read_file(dir / "expected")));
}

TEST_F(Save, ReplacingKeepsPermissionsLinksAndWhatReadersHaveOpen) {
  fs::permissions(path, fs::perms(0640));
  fs::create_symlink("model.safetensors", dir / "latest");
  const Checkpoint reader(engine, path);
  save(engine, dir / "latest", fresh.tensors);
  EXPECT_TRUE(load(path) == fresh.contents);
  EXPECT_TRUE(load_parts(reader, whole(reader)) == old.contents);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms(0640));
}

TEST_F(Save, AFailureLeavesTheOldFileAndNoLitter) {
  faults->fail(ENOSPC, {kMiB, 1});
  EXPECT_THAT([&] { save(engine, path, fresh.tensors); }, Fails(Code::no_space, path));
  std::future<void> pending = save_in_background(engine, path, fresh.tensors);
  EXPECT_THAT([&] { pending.get(); }, Fails(Code::no_space, path));
  expect_only_the_old_file();
}

TEST_F(Save, AnInterruptLeavesTheOldFile) {
  faults->hold({kMiB, 1});
  const Interrupt interrupt = [&] {
    faults->release();
    throw std::domain_error("stop");
  };
  EXPECT_THROW(save(engine, path, fresh.tensors, {.interrupt = interrupt}), std::domain_error);
  expect_only_the_old_file();
}

TEST_F(Save, WhatTheFormatCannotHoldIsRefused) {
  const char byte = 0;
  const Tensor good{"a", Dtype::u8, {1}, &byte};
  const std::vector<std::pair<Tensor, std::string>> cases = {
      {good, R"(two tensors are named "a")"},
      {{"__metadata__", Dtype::u8, {1}, &byte}, "__metadata__"},
      {{"\xFF", Dtype::u8, {1}, &byte}, "UTF-8"},
      {{"b", Dtype::f4, {1}, &byte}, "whole number of bytes"},
      {{"b", Dtype::u8, {kGiB, kGiB, kGiB}, &byte}, "too large"},
      {{"b", Dtype::u8, {1}, nullptr}, "no memory"},
  };
  for (const auto& bad : cases) {
    const std::vector tensors{good, bad.first};
    EXPECT_THAT([&] { save(engine, path, tensors); }, Fails(Code::invalid_argument, bad.second));
  }
  EXPECT_THAT([&] { save(engine, dir.path().string(), {}); },
              Fails(Code::invalid_argument, "cannot save to it: it is a folder"));
  EXPECT_THAT([&] { save(engine, dir / "x.json", {}); }, Fails(Code::invalid_argument, "index"));
  EXPECT_THAT([&] { save(engine, dir / "no/x", {}); }, Fails(Code::not_found, "no/x"));
  expect_only_the_old_file();
}

TEST_F(Save, TensorsMayChangeOnceTheBackgroundFormReturns) {
  fresh.add("large", Dtype::u8, {21 * kMiB + 1});
  const Contents at_the_call = fresh.contents;
  faults->hold();
  std::future<void> pending = save_in_background(engine, path, fresh.tensors);
  for (auto& [name, bytes] : fresh.contents) std::ranges::fill(bytes, std::byte{0});
  EXPECT_TRUE(faults->await_held());
  EXPECT_EQ(fs::file_size(path), 4096 + 7 + 700 * 1001 * 2 + 8);
  faults->release();
  pending.get();
  EXPECT_TRUE(load(path) == at_the_call);
}

TEST_F(Save, ALaterSaveIsNotOvertakenByASlowEarlierOne) {
  faults->hold();
  std::future<void> slow = save_in_background(engine, path, old.tensors);
  const Engine quick;
  save(quick, dir / "./model.safetensors", fresh.tensors,
       {.interrupt = [&] { faults->release(); }});
  faults->release();
  slow.get();
  EXPECT_TRUE(load(path) == fresh.contents);
}

TEST_F(Save, ClosingTheEngineFailsASnapshotAndLeavesTheOldFile) {
  Engine brief;
  Snapshot snapshot(brief, path, fresh.tensors);
  brief.close();
  EXPECT_THAT([&] { std::move(snapshot).save(); }, Fails(Code::invalid_argument, "closed"));
  expect_only_the_old_file();
}

TEST_F(Save, BothFormsTakeMixedMemoryAfterTheWorkOnTheStream) {
  const auto accelerator = std::make_shared<FakeAccelerator>();
  const Engine with_fake({.extra_platforms = {accelerator}});
  fresh.add("large", Dtype::u8, {19 * kMiB + 3});
  for (int i = 0; i < 1500; ++i) fresh.add(std::to_string(i), Dtype::u8, {5});

  for (const bool background : {false, true}) {
    const Stream stream = background ? accelerator->make_stream() : Stream{};
    accelerator->block(stream);
    std::vector<Tensor> tensors = fresh.tensors;
    const FakeMemory pool = accelerator->allocate(24 * kMiB);
    std::size_t used = 0;
    for (Tensor& tensor : std::span(tensors).subspan(1)) {
      const Bytes& bytes = fresh.contents.at(tensor.name);
      tensor.data = pool.data + used;
      accelerator->launch(
          stream, [&bytes, to = pool.shadow.data() + used] { std::ranges::copy(bytes, to); });
      used += bytes.size() + 1;
    }
    const SaveOptions options{.stream = stream, .interrupt = [&] { accelerator->unblock(stream); }};
    fs::remove(path);
    if (background) {
      save_in_background(with_fake, path, tensors, options).get();
    } else {
      save(with_fake, path, tensors, options);
    }
    EXPECT_TRUE(load(path) == fresh.contents) << background;
  }
}

}  // namespace
}  // namespace headrace::test
