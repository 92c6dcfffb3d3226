#include "planner/plan/condition.h"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>
#include <span>
#include <sstream>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/models/family.h"
#include "planner/plan/resolve_pipeline.h"

namespace meshwright {

struct Condition::Variable {
  std::string_view name;
  /// Negative where the plan does not say.
  int64_t (*value)(const Plan&, const Layout&);
  std::span<const std::string_view> words = {};  ///< For its values, unless they are numbers.
};

namespace {

using Variable = Condition::Variable;

constexpr int64_t kNotGiven = -1;
constexpr auto kBooleans = names("false", "true");
constexpr auto kSplits = names("unwritten", "balanced", "weighted");
constexpr auto kCoverages = names("some", "all");
constexpr auto kRelations = names("|", "==", "!=", "<", "<=", ">", ">=", "in");

/// `Read` is a member of the layout, or a function of it.
template <auto Read>
int64_t of_layout(const Plan& /*plan*/, const Layout& layout) {
  return static_cast<int64_t>(std::invoke(Read, layout));
}

template <auto Read>
int64_t of_model(const Plan& plan, const Layout& /*layout*/) {
  return plan.model ? static_cast<int64_t>(std::invoke(Read, plan.model->backbone())) : kNotGiven;
}

template <auto Read>
int64_t of_runtime(const Plan& plan, const Layout& /*layout*/) {
  return static_cast<int64_t>(std::invoke(Read, plan.runtime));
}

template <auto Read>
int64_t workload_has(const Plan& plan, const Layout& /*layout*/) {
  return static_cast<int64_t>(static_cast<bool>(std::invoke(Read, plan.workload)));
}

template <Axis Which>
int64_t degree(const Plan& /*plan*/, const Layout& layout) {
  return layout.degrees[Which];
}

/// Whether `recompute` lists the module, or is `selective` and the framework lists it for that.
template <RecomputeModule Which>
int64_t recomputes(const Plan& /*plan*/, const Layout& layout) {
  return recomputation_of(layout).modules[Which] ? 1 : 0;
}

constexpr int64_t if_given(int64_t count) { return count > 0 ? count : kNotGiven; }

bool has_hsdp(const Layout& layout) { return layout.hsdp.has_value(); }
bool recomputes_all_layers(const Layout& layout) { return layout.recompute_layers.is_all(); }
bool offloads_activations(const Layout& layout) {
  return static_cast<bool>(layout.offload_activations);
}
int64_t stages(const Layout& layout) { return layout.pp() * layout.virtual_stages; }
int64_t later_stages(const Layout& layout) { return layout.pp() - 1; }
int64_t expert_count(const Part& part) { return part.experts.count; }
int64_t expert_heads(const Part& part) { return part.experts.heads; }
int64_t expert_ffn(const Part& part) { return part.experts.ffn; }
int64_t top_k(const Part& part) { return part.experts.top_k; }
int64_t shared_experts(const Part& part) { return part.experts.shared; }
int64_t dense_layer_count(const Part& part) { return std::ssize(part.dense_layers); }
int64_t vocab_64(const Part& part) { return ceil_div(part.vocab(), int64_t{64}) * 64; }
bool has_latent_attention(const Part& part) { return part.has("latent_attention"); }
bool has_tied_embeddings(const Part& part) { return part.has("tied_embeddings"); }
bool has_qkv_bias(const Part& part) { return part.has("qkv_bias"); }
bool has_mlp_bias(const Part& part) { return part.has("mlp_bias"); }
bool has_qk_norm(const Part& part) { return part.has("qk_norm"); }
bool takes_image(const Part& part) {
  return part.is_diffusion() && part.latents().condition_channels > 0;
}
int64_t vocab_size(const Part& part) { return part.vocab(); }

int64_t family_index(const Part& part) {
  return std::ranges::find(family_names(), part.family) - family_names().begin();
}

/// Families register themselves as the library loads, so their names are not constants.
std::span<const std::string_view> words_of(const Variable& variable) {
  return variable.name == "family" ? family_names() : variable.words;
}

int64_t least_stage_layers(const Layout& layout) {
  return layout.stage_layers.empty() ? kNotGiven : std::ranges::min(layout.stage_layers);
}

int64_t most_stage_layers(const Layout& layout) {
  return layout.stage_layers.empty() ? kNotGiven : std::ranges::max(layout.stage_layers);
}

int64_t attention_kernel(const Plan& plan, const Layout& /*layout*/) {
  const AttentionKernel best = plan.cluster ? plan.cluster->gpu.attention : AttentionKernel::flash2;
  return static_cast<int64_t>(plan.runtime.attention.value_or(best));
}

/// The two enums start alike.
int64_t matmul_dtype(const Plan& plan, const Layout& /*layout*/) {
  return plan.runtime.matmul_dtype ? static_cast<int64_t>(*plan.runtime.matmul_dtype)
                                   : static_cast<int64_t>(plan.workload.dtype);
}

/// With no cluster, what older GPUs need is the safe side.
int64_t before_blackwell(const Plan& plan, const Layout& /*layout*/) {
  return !plan.cluster || plan.cluster->gpu.compute_capability < 100 ? 1 : 0;
}

/// The ranks of the axes that `order` puts inside `pp`.
int64_t inside_pp(const Layout& layout) {
  int64_t product = 1;
  for (const Axis axis : layout.order | std::views::reverse) {
    if (axis == Axis::pp) break;
    product *= layout.degrees[axis];
  }
  return product;
}

/// One of `kSplits`. A balanced split is the one that the plan would have by default.
int64_t split_of(const Plan& plan, const Layout& layout) {
  if (!plan.layout.stage_layers) return 0;
  if (!plan.model) return kNotGiven;
  return layout.stage_layers == balanced_stages(plan.model->backbone().layers, stages(layout)) ? 1
                                                                                               : 2;
}

/// `dp`, unless it only stands for the ranks of an HSDP grid.
int64_t own_dp(const Layout& layout) {
  return layout.hsdp && layout.dp() == layout.world_size() ? 1 : layout.dp();
}

/// One that varies between layouts must also be listed in planner/search/search_rules.cpp.
constexpr auto kVariables = std::to_array<Variable>({
    {"pp", degree<Axis::pp>},
    {"dp_replicate", degree<Axis::dp_replicate>},
    {"dp_shard", degree<Axis::dp_shard>},
    {"cfg", degree<Axis::cfg>},
    {"ring", degree<Axis::ring>},
    {"ulysses", degree<Axis::ulysses>},
    {"tp", degree<Axis::tp>},
    {"dp", of_layout<own_dp>},
    {"sp", of_layout<&Layout::sp>},
    {"ep", of_layout<&Layout::ep>},
    {"etp", of_layout<&Layout::etp>},
    {"zero", of_layout<&Layout::zero>},
    {"hsdp", of_layout<has_hsdp>, kBooleans},
    {"micro_batch_size", of_layout<&Layout::micro_batch_size>},
    {"num_micro_batches",
     [](const Plan& plan, const Layout& layout) {
       const bool is_given = plan.workload.global_batch > 0 || plan.layout.num_micro_batches;
       return is_given ? layout.num_micro_batches : kNotGiven;
     }},
    {"schedule", of_layout<&Layout::schedule>, kNames<Schedule>},
    {"virtual_stages", of_layout<&Layout::virtual_stages>},
    {"recompute", of_layout<&Layout::recompute>, kNames<Recompute>},
    {"recompute_layers", of_layout<recomputes_all_layers>, kCoverages},
    {"recomputes_core_attention", recomputes<RecomputeModule::core_attention>, kBooleans},
    {"recomputes_attention", recomputes<RecomputeModule::attention>, kBooleans},
    {"recomputes_mlp", recomputes<RecomputeModule::mlp>, kBooleans},
    {"recomputes_mlp_activation", recomputes<RecomputeModule::mlp_activation>, kBooleans},
    {"recomputes_norms", recomputes<RecomputeModule::norms>, kBooleans},
    {"recomputes_moe", recomputes<RecomputeModule::moe>, kBooleans},
    {"recomputes_moe_activation", recomputes<RecomputeModule::moe_activation>, kBooleans},
    {"recomputes_mla_up", recomputes<RecomputeModule::mla_up>, kBooleans},
    {"recomputes_moe_up", recomputes<RecomputeModule::moe_up>, kBooleans},
    {"tp_sequence_parallel", of_layout<&Layout::tp_sequence_parallel>, kBooleans},
    {"sp_mode", of_layout<&Layout::sp_mode>, kNames<SpMode>},
    {"offload", of_layout<&Layout::offload>, kNames<Offload>},
    {"offload_optimizer", of_layout<&Layout::offload_optimizer>, kBooleans},
    {"offload_activations", of_layout<offloads_activations>, kBooleans},
    {"reshard", of_layout<&Layout::reshard>, kBooleans},
    {"offload_idle", of_layout<&Layout::offload_idle>, kBooleans},
    {"shard_encoders", of_layout<&Layout::shard_encoders>, kBooleans},
    {"vae_tiling", of_layout<&Layout::vae_tiling>, kBooleans},
    {"vae_parallel", of_layout<&Layout::vae_parallel>},
    {"world_size", of_layout<&Layout::world_size>},
    {"ranks_per_stage", of_layout<&Layout::ranks_per_stage>},
    {"ranks_inside_pp", of_layout<inside_pp>},
    {"stages", of_layout<stages>},
    {"later_stages", of_layout<later_stages>},
    {"expert_dp", of_layout<&Layout::expert_dp>},
    {"fsdp", of_layout<&Layout::fsdp>},
    {"least_stage_layers", of_layout<least_stage_layers>},
    {"most_stage_layers", of_layout<most_stage_layers>},
    {"stage_layers", split_of, kSplits},
    {"framework", of_layout<&Layout::framework>, kNames<Framework>},
    {"family", of_model<family_index>},
    {"diffusion", of_model<&Part::is_diffusion>, kBooleans},
    {"takes_image", of_model<takes_image>, kBooleans},
    {"encoders", [](const Plan& plan, const Layout&) { return plan.model ? std::ssize(plan.model->parts) - 1 : kNotGiven; }},
    {"layers", of_model<&Part::layers>},
    {"heads", of_model<&Part::heads>},
    {"kv_heads", of_model<&Part::kv_heads>},
    {"experts", of_model<expert_count>},
    {"expert_heads", of_model<expert_heads>},
    {"hidden", of_model<&Part::hidden>},
    {"ffn", of_model<&Part::ffn>},
    {"vocab", of_model<vocab_size>},
    {"head_dim", of_model<&Part::head_dim>},
    {"expert_ffn", of_model<expert_ffn>},
    {"top_k", of_model<top_k>},
    {"shared_experts", of_model<shared_experts>},
    {"vocab_64", of_model<vocab_64>},
    {"dense_layers", of_model<dense_layer_count>},
    {"tied_embeddings", of_model<has_tied_embeddings>, kBooleans},
    {"qkv_bias", of_model<has_qkv_bias>, kBooleans},
    {"mlp_bias", of_model<has_mlp_bias>, kBooleans},
    {"qk_norm", of_model<has_qk_norm>, kBooleans},
    {"latent_attention", of_model<has_latent_attention>, kBooleans},
    {"fused_kernels", of_runtime<&Runtime::fused_kernels>, kBooleans},
    {"overlap_dp", of_runtime<&Runtime::overlap_dp>, kBooleans},
    {"overlap_tp", of_runtime<&Runtime::overlap_tp>, kBooleans},
    {"compile", of_runtime<&Runtime::compile>, kBooleans},
    {"compile_regions", of_runtime<&Runtime::compile_regions>, kBooleans},
    {"overlap_tp_backward", of_runtime<&Runtime::overlap_tp_backward>, kBooleans},
    {"overlap_pp", of_runtime<&Runtime::overlap_pp>, kBooleans},
    {"scatter_pp", of_runtime<&Runtime::scatter_pp>, kBooleans},
    {"regather_tp", of_runtime<&Runtime::regather_tp>, kBooleans},
    {"recompute_whole_layer", of_runtime<&Runtime::recompute_whole_layer>, kBooleans},
    {"fused_projections", of_runtime<&Runtime::fused_projections>, kBooleans},
    {"fused_accumulation", of_runtime<&Runtime::fused_accumulation>, kBooleans},
    {"ddp_buckets", of_runtime<&Runtime::ddp_buckets>, kBooleans},
    {"master_weights", of_runtime<&Runtime::master_weights>, kBooleans},
    {"optimizer_in_backward", of_runtime<&Runtime::optimizer_in_backward>, kBooleans},
    {"overlap_ep", of_runtime<&Runtime::overlap_ep>, kBooleans},
    {"expandable_segments", of_runtime<&Runtime::expandable_segments>, kBooleans},
    {"optimizer", of_runtime<&Runtime::optimizer>, kNames<OptimizerKind>},
    {"optimizer_dtype", of_runtime<&Runtime::optimizer_dtype>, kNames<Format>},
    {"fused_loss", [](const Plan& plan, const Layout&) -> int64_t { return plan.runtime.fp32_logit_copies == 0 ? 1 : 0; }, kBooleans},
    {"weight_dtype", [](const Plan& plan, const Layout&) { return static_cast<int64_t>(plan.runtime.weight_dtype.value_or(Format::bf16)); }, kNames<Format>},
    {"ep_dispatch", of_runtime<&Runtime::ep_dispatch>, kNames<ExpertDispatch>},
    {"cp_exchange", of_runtime<&Runtime::cp_exchange>, kNames<ContextExchange>},
    {"gathers_in_fp8", [](const Plan& plan, const Layout&) -> int64_t { return plan.runtime.gather_dtype ? 1 : 0; }, kBooleans},
    {"grad_dtype", of_runtime<&Runtime::grad_dtype>, kNames<DType>},
    {"expert_kernel", of_runtime<&Runtime::expert_kernel>, kNames<ExpertKernel>},
    {"attention", attention_kernel, kNames<AttentionKernel>},
    {"matmul_dtype", matmul_dtype, kNames<MatmulType>},
    {"dtype", [](const Plan& plan, const Layout&) { return static_cast<int64_t>(plan.workload.dtype); }, kNames<DType>},
    {"guidance", workload_has<&Workload::guidance>, kBooleans},
    {"lora", workload_has<&Workload::lora>, kBooleans},
    {"lora_rank_divides_by_8",
     [](const Plan& plan, const Layout&) -> int64_t {
       return plan.workload.lora ? static_cast<int64_t>(plan.workload.lora->rank % 8 == 0)
                                 : kNotGiven;
     },
     kBooleans},
    {"packs", workload_has<&Workload::document_len>, kBooleans},
    {"clips", workload_has<&Workload::clip_norm>, kBooleans},
    {"global_batch", [](const Plan& plan, const Layout&) { return if_given(plan.workload.global_batch); }},
    {"latent_frames", [](const Plan& plan, const Layout&) { return if_given(plan.workload.latent[0]); }},
    {"latent_width", [](const Plan& plan, const Layout&) { return if_given(plan.workload.latent[2]); }},
    {"nodes", [](const Plan& plan, const Layout&) { return plan.cluster ? plan.cluster->nodes() : kNotGiven; }},
    {"nvlink_domain", [](const Plan& plan, const Layout&) { return plan.cluster ? plan.cluster->nvlink_domain : kNotGiven; }},
    {"has_fp8", [](const Plan& plan, const Layout&) { return plan.cluster ? static_cast<int64_t>(plan.cluster->gpu.fp8_flops > 0) : kNotGiven; }, kBooleans},
    {"before_blackwell", before_blackwell, kBooleans},
    {"kind",
     [](const Plan& plan, const Layout&) {
       return plan.model ? static_cast<int64_t>(plan.workload.kind) : kNotGiven;
     },
     kNames<StepKind>},
    {"seq_len", [](const Plan& plan, const Layout&) { return if_given(plan.workload.seq_len); }},
    {"latent_height",
     [](const Plan& plan, const Layout&) { return if_given(plan.workload.latent[1]); }},
    {"gpus_per_node",
     [](const Plan& plan, const Layout&) {
       return plan.cluster ? plan.cluster->gpus_per_node : kNotGiven;
     }},
});

}  // namespace

Condition::Condition(std::string text) : text_(std::move(text)), alternatives_(1) {
  std::istringstream words(text_);
  for (std::string word; words >> word;) {
    Comparison& last = alternatives_.back();
    std::vector<Term>& side = last.relation ? last.right : last.left;
    const Variable* first = last.left.empty() ? nullptr : last.left.front().variable;
    const auto values = first != nullptr ? words_of(*first) : std::span<const std::string_view>();
    if (word == "*") continue;
    if (word == "or") {
      alternatives_.emplace_back();
    } else if (const auto* sign = std::ranges::find(kRelations, word); sign != kRelations.end()) {
      last.relation = static_cast<Relation>(sign - kRelations.begin());
    } else if (const auto value = std::ranges::find(values, word); value != values.end()) {
      side.push_back({.constant = value - values.begin()});
    } else if (const auto* variable = std::ranges::find(kVariables, word, &Variable::name);
               variable != std::end(kVariables)) {
      side.push_back({variable});
    } else if (const auto number = parse_number(word)) {
      side.push_back({.constant = static_cast<int64_t>(*number)});
    } else {
      throw std::invalid_argument(fmt::format("`{}` has the unknown word `{}`", text_, word));
    }
  }
  for (const Comparison& each : alternatives_) {
    if (each.left.empty() || each.right.empty() || each.left.front().variable == nullptr) {
      throw std::invalid_argument(fmt::format("`{}` must compare a name with something", text_));
    }
  }
}

std::optional<bool> Condition::holds(const Comparison& comparison, const Plan& plan,
                                     const Layout& layout) {
  const auto product = [&](const std::vector<Term>& terms) {
    int64_t all = 1;
    for (const auto& [variable, constant] : terms) {
      const int64_t value = variable != nullptr ? variable->value(plan, layout) : constant;
      if (value < 0) return kNotGiven;
      all *= value;
    }
    return all;
  };
  const int64_t left = product(comparison.left);
  const int64_t right = product(comparison.right);
  if (left < 0 || right < 0) return std::nullopt;
  switch (comparison.relation.value()) {
    case Relation::divides: return left > 0 && right % left == 0;
    case Relation::equal: return left == right;
    case Relation::unequal: return left != right;
    case Relation::less: return left < right;
    case Relation::at_most: return left <= right;
    case Relation::more: return left > right;
    case Relation::at_least: return left >= right;
    case Relation::among: return std::ranges::count(comparison.right, left, &Term::constant) > 0;
  }
  return std::nullopt;
}

std::optional<bool> Condition::holds(const Plan& plan, const Layout& layout) const {
  std::optional<bool> any = false;
  for (const Comparison& comparison : alternatives_) {
    const auto own = holds(comparison, plan, layout);
    if (own.value_or(false)) return true;
    if (!own) any.reset();
  }
  return any;
}

std::string_view Condition::subject() const {
  return alternatives_.front().left.front().variable->name;
}

std::vector<const Variable*> Condition::variables() const {
  std::vector<const Variable*> all;
  for (const Comparison& comparison : alternatives_) {
    for (const auto* side : {&comparison.left, &comparison.right}) {
      for (const auto& [variable, constant] : *side) {
        if (variable != nullptr && std::ranges::count(all, variable) == 0) all.push_back(variable);
      }
    }
  }
  return all;
}

bool Condition::mentions(std::string_view name) const {
  return std::ranges::count(variables(), name, &Variable::name) > 0;
}

std::string Condition::values(const Plan& plan, const Layout& layout) const {
  std::vector<std::string> phrases;
  for (const Variable* variable : variables()) {
    const int64_t value = variable->value(plan, layout);
    phrases.push_back(words_of(*variable).empty()
                          ? fmt::format("{} is {}", variable->name, value)
                          : fmt::format("{} is {}", variable->name, words_of(*variable)[value]));
  }
  const std::string last = phrases.back();
  phrases.pop_back();
  return phrases.empty() ? last : fmt::format("{} and {}", fmt::join(phrases, ", "), last);
}

}  // namespace meshwright
