#include "tests/planner/random_plan.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/integers.h"
#include "planner/plan/write_plan.h"
#include "tests/planner/dice.h"
#include "tests/planner/random_family.h"

// Each draw is a statement of its own, or an item in braces: the order in which the arguments of a
// call are evaluated is unspecified.
namespace meshwright {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kMostRanks = 36;

class Drawing {
 public:
  explicit Drawing(uint64_t seed)
      : dice_(seed), recompute_dice_(~seed), runtime_dice_(seed << 32U) {
    family_ = dice_.one_of<std::string_view>(
        {"llama", "llama", "llama", "llama", "gpt", "wan", "wan", "magi2"});
    if (seed % 2 == 1) {
      variant_ = random_families()[seed / 2 % random_families().size()];
      family_ = variant_.base;
    }
    routes_ =
        !is_diffusion() && (dice_.below(family_ == "gpt" ? 4 : 2) == 0 || variant_.needs_experts);
    trains_ = !is_diffusion() || dice_.flip();
    guided_ = !trains_ && dice_.below(4) > 0;
  }

  std::string text() {
    draw_mesh();
    draw_sharding();
    draw_pipeline();
    const int64_t tokens = draw_tokens();
    Json model = draw_model();
    Json workload = draw_workload(tokens);
    if (variant_.change != nullptr) variant_.change({dice_, layout_, model, workload});
    if (is_v_shaped(layout_.schedule) && model.contains("tied_embeddings"))
      model["tied_embeddings"] = false;
    Json runtime = draw_runtime();
    if (workload.contains("clip_norm")) runtime.erase("optimizer_in_backward");
    return fmt::format("model: {}\nworkload: {}\nlayout: {}\nframework: {}\nruntime: {}\n",
                       model.dump(), workload.dump(), layout_keys(layout_).dump(),
                       name_of(layout_.framework), runtime.dump());
  }

 private:
  [[nodiscard]] bool is_diffusion() const { return family_ != "llama" && family_ != "gpt"; }
  bool one_in(int64_t cases) { return dice_.below(cases) == 0; }

  int64_t divisor_of(int64_t number) {
    const std::vector<int64_t> all = divisors(number);
    return all[dice_.below(std::ssize(all))];
  }

  void draw_mesh() {
    using enum Axis;
    const bool has_hsdp = one_in(8);
    do {
      for (int64_t& degree : layout_.degrees.values) degree = dice_.one_of({1, 1, 1, 2, 2, 3, 4});
      if (!guided_) layout_.degrees[cfg] = 1;
      if (has_hsdp) layout_.degrees[pp] = layout_.degrees[tp] = 1;
    } while (layout_.world_size() > kMostRanks);
    dice_.shuffle(layout_.order);
    // Those that differ in the groups that they derive.
    layout_.framework = dice_.one_of({Framework::torch, Framework::torch, Framework::torch,
                                      Framework::megatron, Framework::nemo_automodel});

    const int64_t world = layout_.world_size();
    if (has_hsdp) {
      const int64_t shard = divisor_of(world);
      layout_.hsdp = {world / shard, shard};
    }
    if (routes_) {
      layout_.ep = divisor_of(std::gcd(layout_.ranks_per_stage(), int64_t{12}));
      layout_.etp = divisor_of(std::gcd(layout_.ranks_per_stage() / layout_.ep, 6));
    }
    if (one_in(8)) {
      DeviceOrder device_order{std::vector<int64_t>(world), std::vector<int64_t>(world)};
      std::iota(device_order.rank_at.begin(), device_order.rank_at.end(), 0);
      dice_.shuffle(device_order.rank_at);
      for (int64_t place = 0; const int64_t rank : device_order.rank_at)
        device_order.place_of[rank] = place++;
      layout_.device_order = std::make_shared<DeviceOrder>(std::move(device_order));
    }
  }

  void refine_recompute() {
    Dice& dice = recompute_dice_;
    if (dice.below(3) == 0) layout_.recompute_layers = {1, 2};
    if (layout_.recompute != Recompute::selective) return;
    using enum Recompute;
    layout_.recompute = dice.one_of({selective, per_op, modules, modules});
    if (layout_.recompute != modules) return;
    auto& listed = layout_.recompute_modules.values;
    for (bool& is_listed : listed) is_listed = dice.below(3) == 0;
    listed[dice.below(std::ssize(listed))] = true;
  }

  void draw_sharding() {
    layout_.zero = layout_.hsdp && dice_.flip() ? 3 : dice_.below(4);
    if (family_ == "magi2") layout_.hsdp_ignore = {"experts"};
    if (trains_) {
      layout_.recompute = dice_.one_of({Recompute::none, Recompute::selective, Recompute::full});
      if (layout_.recompute != Recompute::none) refine_recompute();
      layout_.offload_optimizer = one_in(6);
      if (recompute_dice_.below(5) == 0) {
        layout_.offload_activations = {recompute_dice_.flip() ? LayerShare{} : LayerShare{1, 2}};
      }
    }
    if (layout_.zero == 3 || layout_.hsdp || !one_in(trains_ ? 6 : 2)) return;
    const bool can_gather = !trains_ && (family_ != "magi2" || layout_.dp() > 1);
    layout_.offload =
        can_gather && dice_.flip() ? Offload::layerwise_allgather : Offload::layerwise;
  }

  /// All forward passes and then all backward ones, in one order on every rank, cannot deadlock.
  ActionLists draw_actions() {
    std::vector<int32_t> order(layout_.num_micro_batches);
    std::iota(order.begin(), order.end(), 0);
    dice_.shuffle(order);
    const auto chunks = static_cast<int32_t>(layout_.virtual_stages);
    ActionLists lists(layout_.pp());
    for (std::vector<Action>& list : lists) {
      for (int32_t chunk = 0; chunk < chunks; ++chunk) {
        for (const int32_t each : order) list.push_back({Action::forward, chunk, each});
      }
      std::vector<Action> put_off;
      for (int32_t chunk = chunks - 1; trains_ && chunk >= 0; --chunk) {
        for (const int32_t each : order) {
          const bool splits = one_in(3);
          list.push_back({splits ? Action::inputs : Action::backward, chunk, each});
          if (splits) put_off.push_back({Action::weights, chunk, each});
        }
      }
      dice_.shuffle(put_off);
      list.insert(list.end(), put_off.begin(), put_off.end());
    }
    return lists;
  }

  void draw_pipeline() {
    using enum Schedule;
    Schedule schedule = every<Schedule>()[dice_.below(kCount<Schedule>)];
    if (is_v_shaped(schedule) && layout_.pp() == 1) schedule = one_f_one_b;
    layout_.schedule = schedule;
    const bool takes_chunks =
        layout_.pp() > 1 && schedule != one_f_one_b && schedule != zero_bubble;
    layout_.virtual_stages = takes_chunks ? dice_.one_of({1, 2, 2, 3}) : 1;
    layout_.micro_batch_size = dice_.one_of({1, 2});
    int64_t& count = layout_.num_micro_batches = dice_.one_of({1, 2, 3, 5});
    if (schedule == interleaved && count >= 2 * layout_.pp()) count = 2 * layout_.pp();
    if (is_v_shaped(schedule)) layout_.virtual_stages = 2;
    if (schedule == dualpipe_v) count = 2 * layout_.pp() + count % 2;
    if (schedule == listed) layout_.actions = std::make_shared<ActionLists>(draw_actions());

    std::vector<int64_t>& counts = layout_.stage_layers;
    counts.resize(layout_.pp() * layout_.virtual_stages);
    for (int64_t& layers : counts) layers = dice_.below(counts.size() > 4 ? 2 : 3) > 0 ? 1 : 0;
    ++counts[dice_.below(std::ssize(counts))];
  }

  int64_t draw_tokens() {
    const int64_t tp = layout_.tp();
    const int64_t ring = layout_.ring();
    const SpMode mode = layout_.sp_mode = every<SpMode>()[dice_.below(kCount<SpMode>)];
    const bool splits = layout_.tp_sequence_parallel =
        (dice_.flip() && !variant_.has_joint_prompt) || (routes_ && tp > 1);
    const int64_t pieces = ring > 1 && !is_diffusion() ? 2 * ring : ring;
    const int64_t unit = std::lcm(pieces, layout_.sp() * (splits ? tp : 1));
    // MAGI-2 needs a token of each modality.
    const int64_t even = round_up(dice_.one_of({3, 4, 5}), unit) + (unit < 8 ? unit : 0);
    if (mode == SpMode::pad && ring == 1 && family_ != "magi2") {
      return even - dice_.below(layout_.sp());
    }
    const bool may_be_uneven = mode == SpMode::uaa || family_ == "magi2";
    return even + (may_be_uneven && (tp == 1 || !splits) ? pieces * dice_.below(3) : 0);
  }

  /// Few enough KV heads to be copied over `tp`, or over `ulysses`, or enough to be split over
  /// both.
  std::pair<int64_t, int64_t> draw_heads(bool shares_kv) {
    const int64_t tp = layout_.tp();
    const int64_t parallel =
        tp * (layout_.sp_mode == SpMode::uaa ? dice_.one_of({1, 3}) : layout_.ulysses());
    const int64_t kv_heads = dice_.one_of({divisor_of(tp), tp, parallel, 2 * parallel});
    const int64_t heads = std::lcm(kv_heads, parallel) * dice_.one_of({1, 2});
    return {heads, shares_kv ? kv_heads : heads};
  }

  Json some_layers(int64_t layers) {
    Json chosen = Json::array();
    for (int64_t layer = 1; layer < layers; ++layer) {
      if (one_in(3)) chosen.push_back(layer);
    }
    return chosen;
  }

  Json draw_language_model(int64_t layers) {
    const bool is_latent = family_ == "llama" && variant_.change == nullptr && one_in(5);
    const auto [heads, kv_heads] = draw_heads(!is_latent);
    Json model{{"hidden", dice_.one_of({7, 12})},
               {"heads", heads},
               {"kv_heads", kv_heads},
               {"head_dim", 4},
               {"vocab", 12 + dice_.below(8)},
               {"tied_embeddings", dice_.flip()}};
    if (is_latent) {
      model["latent_attention"] = {
          {"q_rank", dice_.one_of({0, 5})}, {"kv_rank", 3}, {"rope_dim", 2}, {"value_dim", 3}};
    } else {
      model["qk_norm"] = one_in(3);
    }
    if (!routes_) return model;
    const int64_t shared = dice_.below(2);
    model.update({{"experts", layout_.ep * (layout_.ep > 2 ? dice_.one_of({1, 2}) : 3)},
                  {"top_k", dice_.one_of({1, 2})},
                  {"expert_ffn", 2 * std::lcm(layout_.etp, shared > 0 ? layout_.tp() : 1)},
                  {"shared_experts", shared},
                  {"dense_layers", some_layers(layers)}});
    if (one_in(3)) model["routing"] = {{"scoring", "sigmoid"}, {"scale", 2.5}, {"biased", true}};
    return model;
  }

  Json draw_diffusion_model(int64_t layers) {
    const int64_t heads = draw_heads(false).first;
    Json model{
        {"hidden", 6 * heads}, {"heads", heads}, {"channels", 2}, {"text_dim", 5}, {"freq_dim", 4}};
    if (family_ == "wan") return model;
    model.update({{"experts", 3},
                  {"top_k", 2},
                  {"expert_ffn", 2 * layout_.tp()},
                  {"expert_heads", dice_.one_of({2, 3})},
                  {"streams", 2},
                  {"audio_dim", 3},
                  {"dense_layers", some_layers(layers)},
                  {"modal_layers", some_layers(layers)}});
    if (dice_.flip()) model["modal_layers"].push_back(0);
    return model;
  }

  Json draw_model() {
    const int64_t layers = std::reduce(layout_.stage_layers.begin(), layout_.stage_layers.end());
    Json model{{"family", family_}, {"layers", layers}, {"ffn", 5 * layout_.tp()}};
    model.update(is_diffusion() ? draw_diffusion_model(layers) : draw_language_model(layers));
    return model;
  }

  /// Half of the plans keep their framework's defaults.
  Json draw_runtime() {
    Dice& dice = runtime_dice_;
    Json runtime = Json::object();
    if (dice.flip()) return runtime;
    for (const auto& [key, member] : kRuntimeSwitches) runtime[key] = dice.flip();
    runtime["attention"] = dice.one_of({"standard", "flash2"});
    runtime["expert_kernel"] = dice.one_of({"grouped", "loop"});
    runtime["cp_exchange"] = dice.one_of({"p2p", "all_gather"});
    runtime["ep_dispatch"] = dice.one_of({"all_to_all", "deepep"});
    runtime["optimizer"] = dice.one_of({"adamw", "muon"});
    runtime["optimizer_dtype"] = dice.one_of({"fp32", "bf16", "int8"});
    runtime["grad_dtype"] = dice.one_of({"fp32", "bf16"});
    runtime["fp32_logit_copies"] = dice.below(3);
    return runtime;
  }

  Json draw_workload(int64_t tokens) {
    Json workload{
        {"global_batch", layout_.dp() * layout_.micro_batch_size * layout_.num_micro_batches},
        {"dtype", "fp32"}};
    if (trains_) {
      if (dice_.flip()) workload["clip_norm"] = 1.0;
      if (runtime_dice_.below(4) == 0) workload["hidden_dropout"] = 0.1;
      if (one_in(6)) workload["lora"] = {{"rank", 2}};
    } else {
      workload.update({{"kind", "denoise"}, {"guidance", guided_}});
    }
    if (family_ == "magi2") {
      const int64_t text = 1 + dice_.below(tokens / 3);
      const int64_t audio = dice_.below(tokens / 3 + 1);
      const int64_t video = tokens - text - audio;
      const int64_t rows = divisor_of(video);
      workload.update(
          {{"latent", {video / rows, rows, 1}}, {"text_len", text}, {"audio_len", audio}});
    } else if (family_ == "wan") {
      const int64_t rows = divisor_of(tokens);
      const int64_t columns = divisor_of(tokens / rows);
      workload.update(
          {{"latent", {tokens / rows / columns, 2 * rows, 2 * columns}}, {"text_len", 3}});
    } else {
      workload.update({{"seq_len", tokens}, {"masked_labels", dice_.flip()}});
      if (runtime_dice_.below(4) == 0) workload["document_len"] = 3;
    }
    return workload;
  }

  Dice dice_;
  Dice recompute_dice_;
  Dice runtime_dice_;
  std::string_view family_;
  RandomFamily variant_{};  ///< Every other seed takes the next one.
  bool routes_;             ///< Whole tokens to experts.
  bool trains_;
  bool guided_;
  Layout layout_;
};

}  // namespace

std::string random_plan(uint64_t seed) { return Drawing(seed).text(); }

}  // namespace meshwright
