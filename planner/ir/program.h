#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "planner/ir/block.h"
#include "planner/mesh/mesh.h"

// A program says what each rank does in one step. It is stored in three levels, so that its size
// does not grow with the ranks, and hardly with the layers or micro-batches:
//
//   a role's schedule   calls of routines, each for one micro-batch
//   a routine           invocations of bodies, each on one unit (an instance of a block)
//   a body              ops
//
// `Cursor` walks them as one flat list. A program may also be just that: one call of one body.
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

/// A run of consecutive blocks of the model, as a routine for each phase. Only the first
/// chunk has `begin` and `finish`.
using Chunk = EnumTable<Phase, Routine>;

/// Pipeline stages that differ only in their layers' numbers share it.
struct RoleCode {
  std::vector<Unit> units;
  std::vector<Chunk> chunks;
};

struct Call {
  Phase phase;
  int32_t chunk = 0;
  int32_t micro_batch = 0;
  bool operator==(const Call&) const = default;
};

/// The ranks that run the same sequence of ops.
struct Role {
  std::vector<int64_t> members;  ///< Its ranks' indices in `Program::roles_over`, ascending.
  std::shared_ptr<const RoleCode> code;
  std::vector<int64_t> first_layers;  ///< By chunk.
  std::vector<Call> schedule;

  [[nodiscard]] int64_t layer_of(const Unit& unit) const {
    return first_layers[unit.chunk] + unit.layer;
  }
};

/// Where a call's time waits for the ranks of other roles.
enum class PeerWait : uint8_t {
  at_each_op,
  before_call,  ///< It begins once all that it receives is sent, as a pass of a pipeline does.
  never,        ///< The others are taken to be there already.
};
template <>
inline constexpr auto kNames<PeerWait> = names("at_each_op", "before_call", "never");

/// How a host issues the calls of one phase. It changes their time, and not their results.
struct Pacing {
  PeerWait peers = PeerWait::at_each_op;
  /// The host is so far ahead when a call begins that only its total for the call matters.
  /// Otherwise it starts to issue the call's kernels only then.
  bool host_leads = true;
  bool receives_early = false;  ///< They are posted in advance, so a send only delays the arrival.
  /// A collective slows only the kernels that run beside it, and mostly its wait absorbs the rest
  /// of its share. This call leaves reductions in flight that may take far longer than it does, so
  /// they take their share only of the kernels that have run.
  bool bounds_slowdown = false;
};

struct Program {
  Mesh mesh;  ///< The table of communicators.
  /// A rank's index in this group gives its role: `world` for any sets of ranks, `pp` for stages.
  Group roles_over = Group::world;
  std::vector<Role> roles;  ///< Each index is in exactly one.
  EnumTable<Phase, Pacing> pacing;

  [[nodiscard]] const Role& role_of(Rank rank) const;
};

/// A role that runs the forward body of `block` once.
Role flat_role(std::vector<int64_t> members, Block block);

/// Each once, in the order of their first units.
std::vector<const Block*> blocks_of(const Program& program);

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

/// `all_reduce over tp in layer (backward of micro-batch 3)`, or in a flat body `all_reduce over tp
/// (op 3)`. It needs the mesh to name a group that is none of `Group`'s enumerators.
std::string describe(const Instruction& instruction, const Mesh* mesh = nullptr);

/// A parameter's full name in the unit that holds it.
std::string parameter_name(const Parameter& parameter, int64_t layer);

}  // namespace meshwright
