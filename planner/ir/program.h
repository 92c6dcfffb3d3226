#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "planner/ir/block.h"
#include "planner/mesh/mesh.h"
#include "planner/nn/recipe.h"

// A program says what each rank does in one step. It is stored in three levels, so that its size
// does not grow with the ranks, and hardly with the layers or micro-batches:
//
//   a role's schedule   calls of routines, each for one micro-batch
//   a routine           invocations of bodies, each on one unit (an instance of a block)
//   a body              ops
//
// `Cursor` walks them as one flat list.
namespace meshwright {

struct Unit {
  std::shared_ptr<const Block> block;
  int64_t layer = 0;  ///< Counted from its chunk's first.
  std::vector<int32_t> links;
  int32_t chunk = 0;
};

struct Invocation {
  int32_t unit;
  Entry entry;
};

using Routine = std::vector<Invocation>;

/// The first forward pass of a step also fetches the updated weights, and the last backward pass
/// also reduces the gradients, each beside its compute.
enum class Phase : uint8_t {
  begin,
  first_forward,
  forward,
  backward,
  last_backward,
  inputs,   ///< The half of a backward pass that the stage before waits for,
  weights,  ///< and the half that can be put off.
  last_weights,
  retire,  ///< Waits for the last thing that a chunk sent for a micro-batch.
  finish,
};
template <>
inline constexpr auto kNames<Phase> =
    names("begin", "first_forward", "forward", "backward", "last_backward", "inputs", "weights",
          "last_weights", "retire", "finish");

constexpr bool is_forward(Phase phase) {
  return phase == Phase::first_forward || phase == Phase::forward;
}
constexpr bool is_backward(Phase phase) {
  return phase == Phase::backward || phase == Phase::last_backward || phase == Phase::inputs;
}

/// A run of consecutive blocks of the model, as a routine for each phase. Only a stage's first
/// chunk has `begin` and `finish`.
using Chunk = EnumTable<Phase, Routine>;

/// The code of a pipeline stage. Stages that differ only in their layers' numbers share it.
struct Stage {
  std::vector<Unit> units;
  std::vector<Chunk> chunks;
};

struct Call {
  Phase phase;
  int32_t chunk = 0;
  int32_t micro_batch = 0;
  bool operator==(const Call&) const = default;
};

/// The ranks that run the same sequence of ops: those of one pipeline stage.
struct Role {
  std::shared_ptr<const Stage> stage;
  std::vector<int64_t> first_layers;  ///< By chunk.
  std::vector<Call> schedule;

  [[nodiscard]] int64_t layer_of(const Unit& unit) const {
    return first_layers[unit.chunk] + unit.layer;
  }
};

struct Program {
  Job job;
  Mesh mesh;
  std::vector<Role> roles;  ///< By stage.

  [[nodiscard]] const Role& role_of(Rank rank) const {
    return roles[mesh[Group::pp].index_of(rank)];
  }
};

/// Where a rank keeps a value.
struct Slot {
  int32_t unit;
  int32_t micro_batch;
  ValueId value;
  auto operator<=>(const Slot&) const = default;
};

/// One op of the flat list, with all that its operands depend on.
struct Instruction {
  const Op* op;
  const Unit* unit;
  int32_t unit_index;
  Call call;

  [[nodiscard]] const Value& value(ValueId id) const { return unit->block->values[id]; }
  [[nodiscard]] Slot slot(ValueId id) const;
};

/// Iterates over a role's ops in the order in which they are issued.
class Cursor {
 public:
  explicit Cursor(const Role& role);

  [[nodiscard]] bool done() const { return call_ == role_->schedule.size(); }
  [[nodiscard]] Instruction operator*() const;
  Cursor& operator++();

  /// Which body the op is in.
  [[nodiscard]] Entry entry() const { return routine()[invocation_].entry; }

 private:
  [[nodiscard]] const Routine& routine() const;
  void skip_empty();

  const Role* role_;
  size_t call_ = 0;
  size_t invocation_ = 0;
  size_t op_ = 0;
};

/// `all_reduce over tp in layer (backward of micro-batch 3)`.
std::string describe(const Instruction& instruction);

/// A parameter's full name in the unit that holds it.
std::string parameter_name(const Parameter& parameter, int64_t layer);

}  // namespace meshwright
