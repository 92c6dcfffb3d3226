#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/ir/op.h"
#include "planner/job/workload.h"

namespace meshwright {

/// What memory is reported under. The fp32 master copy counts as weights.
/// A `cache` is what a served model keeps of its requests. Each micro-batch has its own.
enum class Use : uint8_t { weights, gradients, optimizer, activations, cache };
template <>
inline constexpr auto kNames<Use> =
    names("weights", "gradients", "optimizer", "activations", "cache");

enum class Scope : uint8_t {
  micro_batch,  ///< One for each micro-batch in flight: an activation or its gradient.
  unit,         ///< A named buffer, one for each instance of the block.
  linked,       ///< A buffer of another unit, or a part of one.
};
template <>
inline constexpr auto kNames<Scope> = names("micro_batch", "unit", "linked");

struct Link {
  int32_t index = 0;  ///< Into `Unit::links`.
  ValueId buffer = 0;
  /// Set for a parameter or its gradient: the element of the flat buffer at which it starts.
  std::optional<LocalInt> offset;
};

struct Value {
  Shape shape;
  DType dtype = DType::fp32;
  Use use = Use::activations;
  Scope scope = Scope::micro_batch;
  Link link;
  bool on_host = false;
  // How the user's stack stores it. These are only costed.
  double element_bytes = 0;   ///< 0 if they are those of `dtype`.
  bool is_view = false;       ///< It lies within another buffer, and takes no memory of its own.
  bool in_registers = false;  ///< It stays within a fused kernel, and is never written to memory.
  bool is_detached = false;   ///< Where it is taken or given, no gradient goes back.
  double copies = 1;          ///< In memory: more with its casts, or less if it is made in pieces.
};

/// `count` weight matrices, and the part of them that each rank holds. A vector is one row. What a
/// rank holds past the end of a dimension is padding, and zero.
struct Parameter {
  std::string name;  ///< As in Hugging Face, with `{}` for the layer's number.
  int64_t rows = 0;
  int64_t columns = 0;
  Slice own_rows;
  Slice own_columns;
  /// Test weights are spread around `mean` with this deviation.
  double mean = 0;
  double deviation = 0;
  bool is_vector = false;
  bool is_buffer = false;  ///< No gradient reaches it, and it does not count as a parameter.
  bool is_adapter = false;
  int64_t count = 1;
  Slice own_count{0, 1};
  LocalInt offset;  ///< In its bucket.

  [[nodiscard]] int64_t elements() const { return count * rows * columns; }
  auto operator<=>(const Parameter&) const = default;
};

/// Which ranks hold the same weights, `tp` aside: `dp_sp`, `expert_dp` or `head_dp`.
enum class Owners : uint8_t { dense, experts, heads };
template <>
inline constexpr auto kNames<Owners> = names("dense", "experts", "heads");

/// Who else holds a parameter, and so what happens to its gradient.
struct Replication {
  Group group = Group::tp;  ///< Its members hold the same values,
  int64_t copies = 1;
  bool partial = false;  ///< and if this is set, each computes a part of the gradient.
  bool tied = false;     ///< The first and the last stage both use it.
  Owners owners = Owners::dense;
  bool frozen = false;
  bool whole = false;  ///< ZeRO leaves it alone.
  auto operator<=>(const Replication&) const = default;
};

/// The parameters of a block that are replicated alike, laid end to end in one flat buffer. They
/// are gathered, reduced and updated together.
struct Bucket {
  Replication replication;
  std::vector<Parameter> parameters;
  LocalInt length;
  double element_bytes = 0;  ///< Their mean, if the user's stack stores some in another format.
  auto operator<=>(const Bucket&) const = default;
};

/// The buffers that other blocks link to have fixed ids, so a layer's block is the same under
/// every ZeRO stage.
namespace buffer {
// Of a bucket's block.
inline constexpr ValueId kWeights = 0;
inline constexpr ValueId kGradient = 1;
// Of the step's block.
inline constexpr ValueId kLoss = 0;
inline constexpr ValueId kLabelCount = 1;
inline constexpr ValueId kSquaredNorm = 2;
/// Each kind of owners sums its share over groups of its own. The others' are then added to the
/// first.
constexpr ValueId squared_norm_of(Owners owners) {
  return kSquaredNorm + static_cast<ValueId>(owners);
}
}  // namespace buffer

/// Every unit's first link is to the step's unit; a model block's buckets follow in order.
inline constexpr int32_t kStepLink = 0;

/// The bodies that a block can have.
enum class Entry : uint8_t {
  // Of the model and the stage boundaries, for one micro-batch.
  forward,
  backward,
  weights,  ///< The weights' gradients, where a schedule takes them apart from `backward`.
  retire,   ///< Waits for the last send.
  // Of a bucket. Starts and waits are apart, so that a prefetch only moves a call.
  upload,  ///< Brings a shard from the host, one unit ahead of its gather.
  gather,
  await_gather,
  drop_weights,
  open_gradient,
  scatter,
  await_scatter,
  reduce,
  await_reduce,
  // Of a bucket and of the step, once a step.
  begin,
  settle,  ///< Completes the sums that clipping needs.
  update,
};
template <>
inline constexpr auto kNames<Entry> =
    names("forward", "backward", "weights", "retire", "upload", "gather", "await_gather",
          "drop_weights", "open_gradient", "scatter", "await_scatter", "reduce", "await_reduce",
          "begin", "settle", "update");

using Body = std::vector<Op>;

/// The state of a bucket that outlives a step. Each is a flat shard: member i of `shards` holds the
/// i-th of equal parts of the bucket, padded with zeros. It is in fp32, unless the bucket is
/// frozen.
struct ShardedState {
  Bucket bucket;
  Collective shards;
  ValueId master = 0;
  ValueIds moments;
  bool weights_for_each_use = false;    ///< Otherwise the working weights live for the step,
  bool gradient_for_each_pass = false;  ///< as does the whole gradient.
  std::optional<ValueId> ddp_bucket;    ///< A second gradient, which only the user's stack keeps.
};

/// Code, written once and instantiated many times: a layer, a bucket, a stage boundary, the step.
struct Block {
  std::string name;
  std::vector<Value> values;
  EnumTable<Entry, Body> bodies;
  std::vector<Bucket> buckets;                ///< That a model block reads.
  std::optional<ShardedState> sharded_state;  ///< Of a bucket's block.

  ValueId add(Value value) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size() - 1);
  }
};

/// A scalar buffer of the step's block, as other blocks refer to it.
inline Value step_buffer(ValueId buffer) {
  return {.scope = Scope::linked, .link = {kStepLink, buffer}};
}

/// Whether training changes the parameter that `value` is.
inline bool is_trained(const Block& block, const Value& value) {
  return value.link.offset && !block.buckets[value.link.index - kStepLink - 1].replication.frozen;
}

inline double element_bytes_of(const Value& value) {
  return value.element_bytes > 0 ? value.element_bytes : bytes_of(value.dtype);
}

inline double expected_bytes(const Value& value) {
  return value.in_registers ? 0 : expected_elements(value.shape) * element_bytes_of(value);
}

}  // namespace meshwright
