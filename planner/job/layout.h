#pragma once

#include <array>
#include <compare>
#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "planner/base/enum_table.h"
#include "planner/job/layout_keys.h"
#include "planner/job/recomputation.h"

namespace meshwright {

/// The mesh axes, in their default order: outermost first.
enum class Axis : uint8_t { pp, dp_replicate, dp_shard, cfg, ring, ulysses, tp };
template <>
inline constexpr auto kNames<Axis> =
    names("pp", "dp_replicate", "dp_shard", "cfg", "ring", "ulysses", "tp");

using AxisOrder = std::array<Axis, kCount<Axis>>;
using Degrees = EnumTable<Axis, int64_t>;

/// What `order` and `groups` may name: each axis, then the names that stand for others.
inline constexpr auto kAxisNames =
    names("pp", "dp_replicate", "dp_shard", "cfg", "ring", "ulysses", "tp", "dp", "sp", "cp");

/// The axes that one of `kAxisNames` stands for, outermost first.
std::vector<Axis> axes_named(std::string_view name);

/// A large value that copies of a layout share. Two are equal if their values are.
template <class T>
struct Shared : std::shared_ptr<const T> {
  Shared() = default;
  template <class Pointer>
    requires std::convertible_to<Pointer, std::shared_ptr<const T>>
  Shared(Pointer pointer)  // NOLINT(google-explicit-constructor)
      : std::shared_ptr<const T>(std::move(pointer)) {}

  template <std::same_as<Shared> Other>
  bool operator==(const Other& other) const {
    return this->get() == other.get() || (*this && other && **this == *other);
  }
};

enum class Framework : uint8_t {
  torch,
  megatron,
  torchtitan,
  nemo_automodel,
  lightning,
  deepspeed,
  nanotron,
  vllm,
  vllm_omni,
  fastvideo,
  xdit,
  transformers,
};
template <>
inline constexpr auto kNames<Framework> =
    names("torch", "megatron", "torchtitan", "nemo-automodel", "lightning", "deepspeed", "nanotron",
          "vllm", "vllm-omni", "fastvideo", "xdit", "transformers");

/// `listed` is no name that a file can use: it gives each stage's actions instead.
enum class Schedule : uint8_t {
  gpipe,
  one_f_one_b,
  interleaved,
  zero_bubble,
  zero_bubble_v,
  dualpipe_v,
  listed
};
template <>
inline constexpr auto kNames<Schedule> =
    names("gpipe", "1f1b", "interleaved", "zero_bubble", "zero_bubble_v", "dualpipe_v", "listed");

/// Under these a rank has two chunks: the model goes down the ranks, and back up.
constexpr bool is_v_shaped(Schedule schedule) {
  return schedule == Schedule::zero_bubble_v || schedule == Schedule::dualpipe_v;
}

/// The stage that holds a virtual stage. Its chunk there is `place / stages`.
constexpr int64_t stage_at(Schedule schedule, int64_t stages, int64_t place) {
  return is_v_shaped(schedule) && place >= stages ? 2 * stages - 1 - place : place % stages;
}

/// The virtual stage that a chunk of a stage is.
constexpr int64_t place_of(Schedule schedule, int64_t stages, int64_t stage, int64_t chunk) {
  return chunk * stages + (is_v_shaped(schedule) && chunk == 1 ? stages - 1 - stage : stage);
}

/// The names of a key's values that a file can use.
template <class Enum>
inline constexpr std::span<const std::string_view> kWrittenNames = kNames<Enum>;
template <>
inline constexpr std::span<const std::string_view> kWrittenNames<Schedule> =
    std::span(kNames<Schedule>).first(kCount<Schedule> - 1);

/// One pass of one micro-batch through one of a rank's chunks of layers.
struct Action {
  /// F, B, and B's two halves: I for the gradient of the input, W for those of the weights.
  enum Kind : uint8_t { forward, backward, inputs, weights };
  Kind kind;
  int32_t chunk = 0;  ///< See `place_of`.
  int32_t micro_batch = 0;
  bool operator==(const Action&) const = default;
};

/// By stage. Each chunk and micro-batch has an F, and later either a B, or an I and then a W.
using ActionLists = std::vector<std::vector<Action>>;

/// What happens when `sp` does not divide the tokens or the heads.
enum class SpMode : uint8_t { strict, pad, uaa };
template <>
inline constexpr auto kNames<SpMode> = names("strict", "pad", "uaa");

enum class Offload : uint8_t { none, layerwise, layerwise_allgather };
template <>
inline constexpr auto kNames<Offload> = names("none", "layerwise", "layerwise_allgather");

/// The share of each chunk's layers, from its first, whose saved values wait on the host.
struct OffloadShare {
  LayerShare layers{0, 1};

  explicit operator bool() const { return layers.numerator > 0; }
  auto operator<=>(const OffloadShare&) const = default;
};

/// A grid of consecutive ranks over the whole world, apart from the mesh. Its rows share weights.
struct Hsdp {
  int64_t replicate = 1;
  int64_t shard = 1;
  auto operator<=>(const Hsdp&) const = default;
};

/// Which rank takes each place of the grid, when `layout.groups` moves them.
struct DeviceOrder {
  std::vector<int64_t> rank_at;   ///< By place.
  std::vector<int64_t> place_of;  ///< By rank.
  bool operator==(const DeviceOrder&) const = default;
};

using RankLists = std::vector<std::vector<int64_t>>;

/// `layout` as the file has it. The search fills what is open; all other commands take defaults.
struct PartialLayout {
  Framework framework = Framework::torch;
  EnumTable<Axis, std::optional<int64_t>> degrees;
  std::optional<int64_t> dp;
  std::optional<int64_t> sp;
  bool ring_as_cp = false;
  std::optional<std::vector<Axis>> order;
  std::vector<std::string> order_as_written;      ///< With `dp`, `sp` and `cp` unexpanded.
  std::optional<Hsdp> hsdp;                       ///< A side that is left out is 0.
  std::map<std::string, RankLists> groups;        ///< By one of `kAxisNames`.
  std::vector<std::vector<std::string>> actions;  ///< As written, if the schedule is `listed`.
  RecomputeModules recompute_modules;             ///< If `recompute` is `modules`.
#define MESHWRIGHT_MEMBER(name, Type, usual, ...) std::optional<Type> name;
  MESHWRIGHT_LAYOUT_KEYS(MESHWRIGHT_MEMBER)
#undef MESHWRIGHT_MEMBER
};

/// A layout with nothing left open. `stage_layers` is by virtual stage. `recompute_layers` is more
/// than 0, and 1 if nothing is recomputed.
struct Layout {
  Framework framework = Framework::torch;
  Degrees degrees{{1, 1, 1, 1, 1, 1, 1}};
  AxisOrder order = every<Axis>();
  Shared<DeviceOrder> device_order;  ///< Null: each rank is in the place of its number.
  std::optional<Hsdp> hsdp;
  Shared<ActionLists> actions;         ///< If the schedule is `listed`.
  RecomputeModules recompute_modules;  ///< If `recompute` is `modules`.
#define MESHWRIGHT_MEMBER(name, Type, usual, ...) Type name = usual;
  MESHWRIGHT_LAYOUT_KEYS(MESHWRIGHT_MEMBER)
#undef MESHWRIGHT_MEMBER

  [[nodiscard]] int64_t pp() const { return degrees[Axis::pp]; }
  [[nodiscard]] int64_t cfg() const { return degrees[Axis::cfg]; }
  [[nodiscard]] int64_t ring() const { return degrees[Axis::ring]; }
  [[nodiscard]] int64_t ulysses() const { return degrees[Axis::ulysses]; }
  [[nodiscard]] int64_t tp() const { return degrees[Axis::tp]; }
  [[nodiscard]] int64_t dp() const { return degrees[Axis::dp_replicate] * degrees[Axis::dp_shard]; }
  [[nodiscard]] int64_t sp() const { return ring() * ulysses(); }
  [[nodiscard]] int64_t world_size() const { return pp() * dp() * cfg() * sp() * tp(); }
  [[nodiscard]] int64_t ranks_per_stage() const { return dp() * cfg() * sp() * tp(); }
  [[nodiscard]] int64_t expert_dp() const { return ranks_per_stage() / (ep * etp); }

  /// The ranks over which ZeRO shards, and those over which it shards experts.
  [[nodiscard]] int64_t fsdp() const;
  [[nodiscard]] int64_t expert_fsdp() const;

  bool operator==(const Layout&) const = default;
};

/// What the layers that `recompute_layers` covers run again. The mode is `selective` only where the
/// framework gives that word no meaning of its own.
Recomputation recomputation_of(const Layout& layout);

/// What a layer does with the values that its backward pass needs.
struct SavedValues {
  Recomputation redone;
  bool on_host = false;
  bool under_autocast = false;  ///< Not under FSDP, which gives a layer its weights in `dtype`.
  auto operator<=>(const SavedValues&) const = default;
};

/// The first layers of each chunk may save otherwise than the rest. This is their share.
inline LayerShare leading_share(const Layout& layout) {
  return layout.recompute_layers.is_all() && layout.offload_activations
             ? layout.offload_activations.layers
             : layout.recompute_layers;
}

/// Of those first layers, or of the rest.
SavedValues saved_values_of(const Layout& layout, bool is_leading);

/// How many of the first layers of a chunk are recomputed.
int64_t recomputed_layers(const Layout& layout, int64_t chunk_layers);

/// Likewise for another share than the layout's own.
int64_t layers_covered(const Layout& layout, LayerShare share, int64_t chunk_layers);

/// Puts the axes of degree 2 or more in the order that they have in `outermost_first`, which must
/// name them all. The others stay where the framework has them, so equal meshes have equal orders.
void set_order(Layout& layout, std::span<const Axis> outermost_first);

}  // namespace meshwright
