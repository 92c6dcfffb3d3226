#include "sim/local/twin.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <set>
#include <utility>

#include "planner/base/integers.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/mesh/formula.h"
#include "planner/nn/inventory.h"

namespace meshwright {
namespace {

constexpr int64_t kSmallParameters = 5'000'000;
constexpr int64_t kSmallTokens = 256;
// Either of these takes about a minute on one core.
constexpr double kSmallFlops = 1e12;
constexpr int64_t kSmallLayerPasses = 50'000;

constexpr int64_t kHidden = 16;
constexpr int64_t kHeadDim = 4;       // Two rotary frequencies.
constexpr int64_t kVideoHeadDim = 8;  // At least one for each of three axes.
constexpr int64_t kTokens = 8;
constexpr int64_t kExperts = 8;
constexpr int64_t kExpertGroups = 4;
constexpr int64_t kSquareWeights = int64_t{1} << 22;  // Of one projection, in all layers and ranks.

void cap(int64_t& size, int64_t most) { size = std::min(size, most); }

/// About `width`, in `parts` equal parts of a few elements each.
int64_t in_parts(int64_t width, int64_t parts) {
  return parts * std::max<int64_t>(2, ceil_div(width, parts));
}

/// Of the `count` layers from `first`, the first of each kind, and more until there are `wanted`.
std::set<int64_t> layers_to_keep(const Model& model, int64_t first, int64_t count, int64_t wanted) {
  std::set<LayerKind> kinds;
  std::set<int64_t> kept;
  for (int64_t layer = first; layer < first + count; ++layer) {
    if (kinds.insert(kind_of_layer(model, layer)).second) kept.insert(layer);
  }
  for (int64_t layer = first; std::ssize(kept) < std::min(count, wanted); ++layer) {
    kept.insert(layer);
  }
  return kept;
}

/// Stages with the fewest layers get one and the others two. One stage alone gets two, so that a
/// layer still hands on to a layer. No stage loses a kind of layer.
void cut_depth(const Job& job, Job& twin) {
  std::vector<int64_t>& counts = twin.layout.stage_layers;
  int64_t fewest = job.model.layers;
  for (const int64_t count : counts) fewest = count > 0 ? std::min(fewest, count) : fewest;

  Model& model = twin.model;
  model.layers = 0;
  model.dense_layers.clear();
  model.modal_layers.clear();
  int64_t first = 0;
  for (int64_t& count : counts) {
    const int64_t wanted = count > fewest || counts.size() == 1 ? 2 : 1;
    const std::set<int64_t> kept = layers_to_keep(job.model, first, count, wanted);
    for (const int64_t layer : kept) {
      const LayerKind kind = kind_of_layer(job.model, layer);
      if (model.experts.count > 0 && !kind.has_experts) model.dense_layers.push_back(model.layers);
      if (kind.per_modality) model.modal_layers.push_back(model.layers);
      ++model.layers;
    }
    first += std::exchange(count, std::ssize(kept));
  }
}

int64_t fewest_micro_batches(const Layout& layout) {
  const int64_t count = layout.num_micro_batches;
  const int64_t pp = layout.pp();
  if (layout.schedule == Schedule::listed) return count;
  // Chunks take turns in rounds of `pp` micro-batches: keep one round, and the last as it is.
  const bool in_rounds = layout.virtual_stages > 1 || layout.schedule == Schedule::interleaved;
  return std::min(count, pp + 1 + (in_rounds ? (count - 1) % pp : 0));
}

void narrow_attention(Model& model) {
  if (auto& latent = model.latent_attention) {
    // Values stay narrower than keys, as they are in DeepSeek-V3.
    const int64_t unrotated = std::min<int64_t>(model.head_dim - latent->rope_dim, 2);
    cap(latent->q_rank, 12);
    cap(latent->kv_rank, 8);
    cap(latent->rope_dim, kHeadDim);
    cap(latent->value_dim, kHeadDim);
    model.head_dim = unrotated + latent->rope_dim;
  } else {
    cap(model.head_dim, model.is_diffusion() ? kVideoHeadDim : kHeadDim);
  }
}

void thin_experts(const Layout& layout, Model& model) {
  Experts& experts = model.experts;
  cap(experts.ffn, in_parts(8, std::lcm(layout.tp(), layout.etp)));
  cap(experts.top_k, 2);

  const int64_t groups = std::min(experts.groups, kExpertGroups);
  const int64_t count = round_up(in_parts(kExperts, layout.ep), std::lcm(layout.ep, groups));
  if (count >= experts.count) return;
  experts.count = count;
  cap(experts.top_groups, experts.top_groups < experts.groups ? groups / 2 : groups);
  experts.groups = groups;
}

/// The libraries build GPT and Wan only as wide as their heads together, so `check --save` needs
/// that width. The weights grow with its square, and so a large mesh does without.
int64_t residual_width(const Layout& layout, const Model& model) {
  const int64_t of_heads = model.heads * model.head_dim;
  const int64_t matrices = model.layers * layout.dp() * layout.cfg() * layout.sp();
  const bool is_square = model.family == Family::gpt || model.family == Family::wan;
  if (is_square && of_heads * of_heads <= kSquareWeights / matrices) return of_heads;
  return in_parts(kHidden, model.experts.heads);
}

void narrow(const Layout& layout, Model& model) {
  const int64_t tp = layout.tp();
  narrow_attention(model);
  cap(model.hidden, residual_width(layout, model));
  cap(model.ffn, in_parts(kHidden + 8, tp));
  cap(model.vocab, in_parts(32, tp) + model.vocab % tp);
  if (model.experts.count > 0) thin_experts(layout, model);

  // All unlike, so that one cannot pass for another.
  cap(model.diffusion.channels, 3);
  cap(model.diffusion.audio_dim, 5);
  cap(model.diffusion.text_dim, 7);
  cap(model.diffusion.freq_dim, 10);
}

/// The shortest sequence that the ranks divide as they do the job's.
int64_t fewest_tokens(const Job& job) {
  const Layout& layout = job.layout;
  // A causal ring gives each member two pieces of the sequence, to balance the work.
  const int64_t pieces = layout.sp() * (layout.ring() > 1 && !job.model.is_diffusion() ? 2 : 1);
  const int64_t shards =
      std::lcm(pieces, layout.sp() * (layout.tp_sequence_parallel ? layout.tp() : 1));
  const int64_t spare = job.workload.seq_len % shards;
  // A ring cannot mask padding, and MAGI-2 splits unevenly in every mode.
  const bool pads =
      layout.sp_mode == SpMode::pad && layout.ring() == 1 && job.model.family != Family::magi2;
  const int64_t whole = round_up(std::max(kTokens, 2 * layout.sp()), shards);
  // More padding than one token could leave a rank with nothing else, unlike at full length.
  return pads && spare > 0 ? whole - 1 : whole + spare;
}

void shorten(int64_t tokens, Model& model, Workload& workload) {
  if (!model.is_diffusion()) {
    cap(workload.seq_len, tokens);
    cap(model.positions, workload.seq_len);
    return;
  }
  const bool packed = model.family == Family::magi2;
  if (packed && workload.seq_len <= tokens) return;
  cap(workload.text_len, 3);
  cap(workload.audio_len, 2);
  if (workload.seq_len <= tokens) return;
  set_patches(model, tokens - (packed ? workload.text_len + workload.audio_len : 0), workload);
}

}  // namespace

Job twin_of(const Job& job) {
  Job twin = job;
  twin.model.name += " (twin)";
  cut_depth(job, twin);
  narrow(job.layout, twin.model);
  shorten(fewest_tokens(job), twin.model, twin.workload);

  // The twin has fewer micro-batches, but the wiring is to give the numbers that it gives the job.
  for (auto& formula : twin.wiring.formulas.values) {
    if (formula) formula = std::make_shared<const Formula>(with_batching_of(job.layout, *formula));
  }
  Layout& layout = twin.layout;
  cap(layout.micro_batch_size, 2);
  layout.num_micro_batches = fewest_micro_batches(job.layout);
  Workload& workload = twin.workload;
  workload.global_batch = layout.dp() * layout.micro_batch_size * layout.num_micro_batches;
  workload.extra_memory = 0;
  if (workload.lora) cap(workload.lora->rank, 2);
  return twin;
}

Job in_fp32(Job job) {
  job.workload.dtype = DType::fp32;
  return job;
}

double local_bytes(const Job& job) {
  // Memory does not depend on the hardware, so any cluster will do.
  CostModel model(job, {});
  const StageSummaries stages = model.summarize(job.layout);
  double bytes = 0;
  for (int64_t stage = 0; stage < job.layout.pp(); ++stage) {
    bytes += total(model.memory(stages, job.layout, stage).by_use);
  }
  const int64_t ranks_per_stage = job.layout.world_size() / job.layout.pp();
  return bytes * static_cast<double>(ranks_per_stage);
}

double parity_bytes(const Job& job) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const Model& model = job.model;
  const Workload& workload = job.workload;
  const int64_t keys = workload.seq_len + (model.family == Family::wan ? workload.text_len : 0);
  const double square = real(model.heads) * real(workload.seq_len) * real(keys);

  // The probes copy gradients and weights, two of a rank's four fp32 buffers for each parameter.
  const double ranks = 1.5 * local_bytes(job);
  // The reference attention holds a few score matrices: one layer's on the ranks, all in the
  // oracle.
  const double scores =
      square * real(4 * job.layout.dp() * job.layout.micro_batch_size + 3 * model.layers);
  const double outputs = 4 * real(workload.tokens()) * real(model.vocab);
  const double oracle = 8 * real(count_parameters(model));
  return ranks + sizeof(float) * (scores + outputs + oracle);
}

bool is_small(const Job& job) {
  return count_parameters(job.model) < kSmallParameters && job.workload.seq_len <= kSmallTokens &&
         model_flops(job.model, job.workload) <= kSmallFlops &&
         job.model.layers * job.layout.num_micro_batches <= kSmallLayerPasses &&
         parity_bytes(in_fp32(job)) <= kSimulationBytes;
}

}  // namespace meshwright
