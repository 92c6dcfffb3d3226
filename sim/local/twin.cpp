#include "sim/local/twin.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <set>
#include <utility>

#include "planner/base/integers.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/cost/cached/serving_cost.h"
#include "planner/lower/generation.h"
#include "planner/mesh/formula.h"
#include "planner/models/encoder.h"
#include "planner/nn/inventory.h"
#include "planner/nn/media.h"

namespace meshwright {
namespace {

constexpr int64_t kSmallParameters = 5'000'000;
constexpr int64_t kSmallTokens = 256;
constexpr double kSmallSeconds = 60;

constexpr int64_t kTokens = 8;
constexpr double kSlowTwinSeconds = 10;

/// Of the `count` layers from `first`, the first of each kind, and more until there are `wanted`.
std::set<int64_t> layers_to_keep(const Part& part, int64_t first, int64_t count, int64_t wanted) {
  std::set<LayerKind> kinds;
  std::set<int64_t> kept;
  for (int64_t end = 0; const LayerRun& run : part.layer_runs()) {
    const int64_t layer = std::max(first, std::exchange(end, end + run.count));
    if (layer < std::min(end, first + count) && kinds.insert(run.kind).second) kept.insert(layer);
  }
  for (int64_t layer = first; std::ssize(kept) < std::min(count, wanted); ++layer) {
    kept.insert(layer);
  }
  return kept;
}

/// Stages with the fewest layers get one and the others two. One stage alone gets two, so that a
/// layer still hands on to a layer. No stage loses a kind of layer.
/// Returns the layers that are kept.
std::vector<int64_t> cut_depth(const Part& part, std::vector<int64_t>& counts) {
  int64_t fewest = part.layers;
  for (const int64_t count : counts) fewest = count > 0 ? std::min(fewest, count) : fewest;

  std::vector<int64_t> all;
  for (int64_t first = 0; int64_t& count : counts) {
    const int64_t wanted = count > fewest || counts.size() == 1 ? 2 : 1;
    const std::set<int64_t> kept = layers_to_keep(part, first, count, wanted);
    all.insert(all.end(), kept.begin(), kept.end());
    first += std::exchange(count, std::ssize(kept));
  }
  return all;
}

int64_t fewest_micro_batches(const Layout& layout) {
  const int64_t count = layout.num_micro_batches;
  const int64_t pp = layout.pp();
  if (layout.schedule == Schedule::listed) return count;
  if (is_v_shaped(layout.schedule)) return std::min(count, 2 * pp + 1);
  // Chunks take turns in rounds of `pp` micro-batches: keep one round, and the last as it is.
  const bool in_rounds = layout.virtual_stages > 1 || layout.schedule == Schedule::interleaved;
  return std::min(count, pp + 1 + (in_rounds ? (count - 1) % pp : 0));
}

/// The shortest sequence of `least` tokens or more that the ranks divide as they do the job's.
int64_t fewest_tokens(const Job& job, int64_t least) {
  const Layout& layout = job.layout;
  // A causal ring gives each member two pieces of the sequence, to balance the work.
  const int64_t pieces = layout.sp() * (layout.ring() > 1 && !job.model.is_diffusion() ? 2 : 1);
  const int64_t shards =
      std::lcm(pieces, layout.sp() * (layout.tp_sequence_parallel ? layout.tp() : 1));
  const int64_t spare = job.workload.seq_len % shards;
  // A ring cannot mask padding.
  const bool pads =
      layout.sp_mode == SpMode::pad && layout.ring() == 1 && !job.model.backbone().never_pads;
  const int64_t whole = round_up(std::max({kTokens, least, 2 * layout.sp()}), shards);
  // More padding than one token could leave a rank with nothing else, unlike at full length.
  return pads && spare > 0 ? whole - 1 : whole + spare;
}

void shorten(int64_t tokens, int64_t sp, const Part& part, Workload& workload) {
  if (!part.is_diffusion()) {
    // Packed documents stay several to a sample.
    if (workload.document_len < workload.seq_len) cap(workload.document_len, tokens / 3 + 1);
    cap(workload.seq_len, tokens);
    cap(workload.output_len, decoded_steps(workload) + 1);
    return;
  }
  const bool packed = part.latents().prompt == Prompt::packed;
  if (packed && workload.seq_len <= tokens) return;
  const bool joint = part.latents().prompt == Prompt::joint;
  cap(workload.text_len, joint ? round_up(3, sp) + workload.text_len % sp : 3);
  cap(workload.audio_len, 2);
  if (workload.seq_len <= tokens) return;
  set_patches(part.latents(), tokens - (packed ? workload.text_len + workload.audio_len : 0),
              workload);
}

/// At most two images or chunks of audio, of a few tokens each, for the encoders of `twin`.
void shorten_media(const Job& job, Job& twin) {
  Workload& workload = twin.workload;
  for (size_t i = 0; i < job.model.backbone_index; ++i) {
    const MediaStream& real = job.model.parts[i]->media();
    const MediaShape shape = media_shape(real, job.workload);
    if (shape.items == 0) continue;
    const MediaStream& media = twin.model.parts[i]->media();
    const int64_t items = std::min<int64_t>(shape.items, 2);
    const int64_t side = media.patch * media.merge;
    const int64_t columns = std::min<int64_t>(shape.columns / real.merge, media.chunk > 0 ? 2 : 3);
    if (media.is_audio) {
      workload.audio_seconds = static_cast<double>(items * columns * side) / kFramesPerSecond;
    } else {
      workload.images = items;
      workload.image = {1, std::min<int64_t>(shape.rows / real.merge, 2) * side, columns * side};
    }
  }
}

/// The fewest that the ranks still divide, at two or more for each KV head if heads share them.
/// All, if the ranks do not divide them.
int64_t fewest_heads(const Part& part, const Layout& layout) {
  const int64_t ranks = layout.tp() * layout.ulysses();
  if (part.heads % ranks != 0) return part.heads;
  const bool shares = part.kv_heads < part.heads || part.is_diffusion();
  const int64_t unit = shares ? part.kv_heads : std::lcm<int64_t>(ranks, 4);
  for (int64_t heads = 2 * unit; heads < part.heads; heads += unit) {
    if (heads % ranks == 0) return heads;
  }
  return part.heads;
}

/// `heads` of 0 keeps them.
Job shrunk(const Job& job, int64_t heads) {
  Job twin = job;
  // How many tokens the encoders' results take does not depend on their width.
  twin.model = shrink_encoders(job.model, job.layout);
  shorten_media(job, twin);
  shorten(fewest_tokens(job, least_seq_len(twin.model, twin.workload) + 3), job.layout.sp(),
          job.model.backbone(), twin.workload);
  const std::vector<int64_t> kept = cut_depth(job.model.backbone(), twin.layout.stage_layers);
  twin.model = shrink_encoders(
      shrink_model(job.model,
                   {job.layout, kept, twin.workload.seq_len + twin.workload.output_len, heads}),
      job.layout);
  twin.model.name += " (twin)";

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

}  // namespace

Job twin_of(const Job& job) {
  Job twin = shrunk(job, 0);
  if (simulation_seconds(twin) <= kSlowTwinSeconds) return twin;
  return shrunk(job, fewest_heads(job.model.backbone(), job.layout));
}

double simulation_seconds(const Job& job) {
  // Within a factor of 2.5 for the twins of Llama, Mixtral, Qwen3 and DeepSeek-V3 on up to 16,384
  // ranks, on one core.
  constexpr double kPerFlop = 1e-10;
  constexpr double kPerScore = 3e-8;
  constexpr double kPerLayerPass = 2e-3;
  constexpr double kPerWeight = 1e-7;
  // Each expert's products are small, and a near tie in routing has the oracle run again.
  constexpr double kWithExperts = 3;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const Job whole = as_whole_pass(job);
  const Part& part = job.model.backbone();
  const Layout& layout = job.layout;
  const double scores =
      real(whole.workload.tokens()) * real(whole.workload.seq_len) * real(part.heads * part.layers);
  const double copies = real(layout.world_size()) / real(layout.tp() * layout.pp() * layout.ep);
  return (part.experts.count > 0 ? kWithExperts : 1) *
         (kPerFlop * model_flops(job.model, whole.workload) + kPerScore * scores +
          kPerLayerPass * real(part.layers * layout.num_micro_batches) +
          kPerWeight * real(count_parameters(job.model)) * copies);
}

Job in_fp32(Job job) {
  job.workload.dtype = DType::fp32;
  return job;
}

double local_bytes(const Job& job) {
  // Memory does not depend on the hardware, so any cluster will do.
  double bytes = 0;
  if (job.workload.generates()) {
    for (const Memory& stage : explain_generation(job, {}).stages) bytes += total(stage.by_use);
  } else {
    CostModel model(job, {});
    const StageSummaries stages = model.summarize(job.layout);
    for (int64_t stage = 0; stage < job.layout.pp(); ++stage) {
      bytes += total(model.memory(stages, job.layout, stage).by_use);
    }
  }
  const int64_t ranks_per_stage = job.layout.world_size() / job.layout.pp();
  return bytes * static_cast<double>(ranks_per_stage);
}

double parity_bytes(const Job& job) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const Part& part = job.model.backbone();
  const Workload& workload = job.workload;
  const bool adds_text = part.is_diffusion() && part.latents().prompt != Prompt::packed;
  const int64_t keys = workload.seq_len + (adds_text ? workload.text_len : 0);
  const double square = real(part.heads) * real(workload.seq_len) * real(keys);

  // The probes copy gradients and weights, two of a rank's four fp32 buffers for each parameter.
  const double ranks = 1.5 * local_bytes(job);
  // The reference attention holds a few score matrices: one layer's on the ranks, all in the
  // oracle.
  const int64_t samples = job.layout.dp() * job.layout.micro_batch_size;
  double scores = square * real(4 * samples + 3 * part.layers);
  for (const auto& [encoder, shape, first, stride] : placeholders_of(job.model, workload)) {
    scores += real(encoder->heads * shape.items) * real(shape.own_tokens() * shape.own_tokens()) *
              real(4 * samples * job.layout.sp() + 3 * encoder->layers);
  }
  const double outputs = 4 * real(workload.tokens()) * real(part.vocab());
  const double oracle = 8 * real(count_parameters(job.model));
  return ranks + sizeof(float) * (scores + outputs + oracle);
}

bool is_small(const Job& job) {
  return count_parameters(job.model) < kSmallParameters &&
         job.workload.seq_len + job.workload.output_len <= kSmallTokens &&
         simulation_seconds(job) <= kSmallSeconds && parity_bytes(in_fp32(job)) <= kSimulationBytes;
}

}  // namespace meshwright
