#pragma once

// Loads and saves checkpoints in the safetensors format, on files and on devices.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/engine.hpp"

namespace headrace::safetensors {

inline constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;

enum class Dtype : std::uint8_t {
  boolean,
  f4,
  f6_e2m3,
  f6_e3m2,
  u8,
  i8,
  f8_e5m2,
  f8_e4m3,
  f8_e8m0,
  f8_e4m3fnuz,
  f8_e5m2fnuz,
  i16,
  u16,
  f16,
  bf16,
  i32,
  u32,
  f32,
  c64,
  f64,
  i64,
  u64,
};

/// As a header spells it, such as "BF16".
std::string_view to_string(Dtype dtype);
/// Empty if the format has no such type.
std::optional<Dtype> find_dtype(std::string_view name);
unsigned bits_of(Dtype dtype);

/// In elements, also where several share a byte. A scalar has no dimensions.
using Shape = std::vector<std::uint64_t>;
using Metadata = std::map<std::string, std::string>;

/// Empty if it is not a whole number, or if counting the bits overflows.
std::optional<std::uint64_t> bytes_of(Dtype dtype, const Shape& shape);

/// A tensor in a checkpoint.
struct TensorInfo {
  std::string name;
  Dtype dtype = Dtype::u8;
  Shape shape;
  /// Which of the checkpoint's files holds it, and where in that file.
  std::uint32_t shard = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

/// What to load of a tensor, which must outlive this. A negative `dim` counts from the last.
class Part {
 public:
  /// All of it.
  explicit Part(const TensorInfo& tensor) : tensor_(&tensor), run_bytes_(tensor.bytes) {}

  /// The indices from `begin` up to `end` along `dim`. Throws `out_of_range` if the tensor lacks
  /// them, and `misaligned` if they do not begin and end on whole bytes.
  static Part slice(const TensorInfo& tensor, int dim, std::uint64_t begin, std::uint64_t end);

  /// The `rank`th of `ranks` equal slices along `dim`. Throws `invalid_argument` if there are none.
  static Part split(const TensorInfo& tensor, int dim, std::uint64_t rank, std::uint64_t ranks);

  const TensorInfo& tensor() const { return *tensor_; }
  const Shape& shape() const { return sliced_shape_.empty() ? tensor_->shape : sliced_shape_; }
  std::uint64_t bytes() const { return runs_ * run_bytes_; }

 private:
  friend class Checkpoint;

  const TensorInfo* tensor_;
  Shape sliced_shape_;
  /// The stored bytes are equal runs, `stride_` apart, from `skip_` into the tensor.
  std::uint64_t runs_ = 1;
  std::uint64_t run_bytes_;
  std::uint64_t stride_ = 0;
  std::uint64_t skip_ = 0;
};

/// Called on the caller's thread about twenty times a second while it waits. If it throws, the work
/// is abandoned, and the exception is passed on once no device touches the memory any more.
using Interrupt = std::function<void()>;

struct CheckpointOptions {
  /// Only these tensors are wanted, so shards that hold none of them need not exist.
  std::optional<std::vector<std::string>> names{};
  Cache cache = Cache::automatic;
};

struct LoadOptions {
  /// As in `BatchOptions`: memory is written only after the work that is on this stream by then.
  std::optional<Stream> stream{};
  Interrupt interrupt{};
};

/// An open checkpoint whose headers have been checked. Many threads may use it at once.
class Checkpoint {
 public:
  /// `name` is a segment, an index file (`*.json`) or a folder that has one checkpoint. The engine
  /// must outlive this, unmoved. Throws `corrupt`, with the cause, and `not_found`.
  Checkpoint(const Engine& engine, std::string_view name, const CheckpointOptions& options = {});

  /// In the order in which they are stored.
  std::span<const TensorInfo> tensors() const { return tensors_; }
  /// Throws `not_found`.
  const TensorInfo& at(std::string_view name) const;
  /// Where shards disagree, the first has its way.
  const Metadata& metadata() const { return metadata_; }

  /// Gives host or accelerator memory for `Part::bytes`. It must stay valid until `load` ends.
  using Allocate = std::function<void*(const Part&)>;

  /// Reads parts of this checkpoint's tensors, and blocks until all have arrived. `allocate` is
  /// called once for each part, in order and on this thread, while earlier ones are being read.
  void load(std::span<const Part> parts, const Allocate& allocate,
            const LoadOptions& options = {}) const;

 private:
  struct Lookup;

  void add_shard(const std::string& name, Cache cache);
  void open_index(const CheckpointOptions& options);
  /// Drops the other tensors from `first` on. Gives a name that is not among them, or null.
  const std::string* keep_only(std::size_t first, std::span<const std::string> names);

  const Engine* engine_;
  std::string name_;
  std::vector<Segment> shards_;
  std::vector<TensorInfo> tensors_;
  Metadata metadata_;
  std::shared_ptr<Lookup> lookup_;
};

/// A tensor to save: contiguous and row-major, in host or accelerator memory. Tensors may overlap.
struct Tensor {
  std::string name;
  Dtype dtype = Dtype::u8;
  Shape shape;
  const void* data = nullptr;
};

struct SaveOptions {
  Metadata metadata{};
  /// Allows saving on a device that has a signature. A file is replaced without it.
  bool overwrite = false;
  /// As in `BatchOptions`: the tensors are read after the work that is already on these streams.
  std::optional<Stream> stream{};
  std::span<const Stream> more_streams{};
  Interrupt interrupt{};
};

/// Saves durably, and blocks until that is done. After a failure or a crash, a file holds the old
/// checkpoint or the new one. A device may also hold none, but never a mix of the two.
///
/// It first waits for this process's earlier save to the same place, if one is under way.
void save(const Engine& engine, std::string_view name, std::span<const Tensor> tensors,
          const SaveOptions& options = {});

/// A save in two steps, for callers that bring their own thread for the second.
class Snapshot {
 public:
  /// Checks all that `save` would, and copies the tensors into host memory of their total size.
  /// After that they may be changed or freed.
  Snapshot(const Engine& engine, std::string_view name, std::span<const Tensor> tensors,
           const SaveOptions& options = {});
  Snapshot(Snapshot&& other) noexcept;
  ~Snapshot();

  /// Writes the copy, blocking, and frees it. It fails if the engine is closed before it has ended.
  void save() &&;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

/// Takes a `Snapshot`, and saves it on another thread. The result's destructor waits for that.
[[nodiscard]] std::future<void> save_in_background(const Engine& engine, std::string_view name,
                                                   std::span<const Tensor> tensors,
                                                   const SaveOptions& options = {});

}  // namespace headrace::safetensors
