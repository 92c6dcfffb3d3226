#include "planner/search/choices.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "planner/base/limits.h"
#include "planner/job/framework.h"
#include "planner/nn/inventory.h"
#include "planner/nn/media.h"
#include "planner/plan/divisibility.h"
#include "planner/plan/encoder_stages.h"
#include "planner/plan/resolve_pipeline.h"
#include "planner/search/unlike_layers.h"

namespace meshwright {
namespace {

/// Fewer tokens on a rank leave a GPU's matrix units waiting for the weights.
constexpr int64_t kFewestLocalTokens = 512;

/// The GPUs that talk without the network.
int64_t island_of(const Cluster& cluster) {
  return std::max(cluster.nvlink_domain, cluster.gpus_per_node);
}

/// The divisors of `ranks` up to `most`; or the written one, if it is any divisor.
std::vector<int64_t> degrees_of(int64_t ranks, std::optional<int64_t> written, int64_t most) {
  std::vector<int64_t> found = divisors(ranks);
  std::erase_if(found,
                [&](int64_t degree) { return written ? degree != *written : degree > most; });
  return found;
}

void add_expert_grids(const Plan& plan, PartialLayout mesh, int64_t ranks, Trials& meshes) {
  const Model& model = plan.model.value();
  if (!routes_tokens(model)) {
    meshes.push_back(std::move(mesh));
    return;
  }
  const int64_t tp = mesh.degrees[Axis::tp].value();
  for (const int64_t etp :
       fixed_or(plan.layout.etp, tp > 1 ? std::vector<int64_t>{1, tp} : std::vector<int64_t>{1})) {
    for (const int64_t ep : fixed_or(
             plan.layout.ep, divisors(std::gcd(model.backbone().experts.count, ranks / etp)))) {
      mesh.ep = ep;
      mesh.etp = etp;
      meshes.push_back(mesh);
    }
  }
}

/// How many layers the output head is worth.
int64_t head_in_layers(const Part& part) {
  if (part.is_diffusion()) return 0;
  const Experts& experts = part.experts;
  const int64_t mlp = experts.count > 0 ? experts.ffn * (experts.top_k + experts.shared) : part.ffn;
  const int64_t layer =
      (part.mlp == Mlp::plain ? 2 : 3) * mlp + 2 * (part.heads + part.kv_heads) * part.head_dim;
  return std::max<int64_t>(1, (part.vocab() + layer / 2) / layer);
}

/// An even split in which the embedding counts as `first` layers and the head as `last`.
std::optional<std::vector<int64_t>> weighted_stages(int64_t layers, int64_t stages, int64_t first,
                                                    int64_t last) {
  const int64_t slots = layers + first + last;
  if (stages > slots) return std::nullopt;
  std::vector<int64_t> counts = balanced_stages(slots, stages);
  counts.front() -= first;
  counts.back() -= last;
  if (counts.back() < 0) return std::nullopt;
  return counts;
}

/// Those that cut a rank's layers equally; and the fewest all the same, if none of them does.
std::vector<int64_t> chunk_counts(int64_t layers) {
  std::vector<int64_t> counts = divisors(layers);
  if (layers > 1 && counts[1] > 4) counts.insert(counts.begin() + 1, {2, 3, 4});
  return counts;
}

/// Cuts that leave the first stage room for the encoders: for their time, which grows with `sp`, or
/// for their memory. Those with too few layers for their deep results are dropped.
void add_encoder_cuts(const Plan& plan, int64_t pp, std::vector<Staging>& cuts) {
  const Model& model = plan.model.value();
  const int64_t layers = model.backbone().layers;
  const int64_t deep = deep_layers_of(model, plan.workload);
  const auto [time, memory] = encoder_load(recipe_of(plan));
  std::set<int64_t> tried;
  for (const Staging& cut : cuts) tried.insert(cut.virtual_stages.value_or(1));
  std::erase_if(cuts, [&](const Staging& cut) {
    return cut.stage_layers && cut.stage_layers->front() < deep;
  });
  for (const int64_t chunks : tried) {
    for (const double first : {time, 2 * time, 4 * time, memory}) {
      for (const int64_t last : {int64_t{0}, head_in_layers(model.backbone())}) {
        const auto counts = stages_after_encoders(layers, pp * chunks, first, last, deep);
        if (counts && pp * chunks <= layers &&
            std::ranges::count(cuts, counts, &Staging::stage_layers) == 0) {
          cuts.push_back({{}, chunks, counts});
        }
      }
    }
  }
}

/// Each number of chunks for the fullest rank, with each way to weigh the ends of the model.
std::vector<Staging> cuts_of(const Plan& plan, int64_t pp) {
  const PartialLayout& written = plan.layout;
  if (written.schedule == Schedule::listed || pp == 1) {
    return {{{}, written.virtual_stages, written.stage_layers}};
  }
  if (written.stage_layers) {
    const int64_t chunks = std::max<int64_t>(1, std::ssize(*written.stage_layers) / pp);
    return {{{}, written.virtual_stages.value_or(chunks), written.stage_layers}};
  }
  const int64_t layers = plan.model.value().backbone().layers;
  const int64_t head = head_in_layers(plan.model.value().backbone());
  const bool is_v = written.schedule && is_v_shaped(*written.schedule);
  std::vector<Staging> cuts;
  for (const auto& [first, last] : {std::pair<int64_t, int64_t>(0, 0), {0, head}, {1, head}}) {
    if (first + last > 0 && (head == 0 || pp > layers)) continue;
    const int64_t most = plan.workload.trains() ? ceil_div(layers + first + last, pp) : 1;
    for (const int64_t chunks :
         fixed_or(written.virtual_stages, is_v ? std::vector<int64_t>{2} : chunk_counts(most))) {
      // Weighing the ends is of use only if it evens the virtual stages out.
      if (chunks > 1 && first + last > 0 && (layers + first + last) % (pp * chunks) != 0) continue;
      const auto counts = weighted_stages(layers, pp * chunks, first, last);
      const bool is_new = std::ranges::count(cuts, counts, &Staging::stage_layers) == 0;
      if (is_new && (counts || cuts.empty())) cuts.push_back({{}, chunks, counts});
    }
  }
  const int64_t fewest = written.virtual_stages.value_or(is_v ? 2 : 1);
  if (const auto counts = stages_by_flops(recipe_of(plan), pp * fewest);
      counts && std::ranges::count(cuts, counts, &Staging::stage_layers) == 0) {
    cuts.push_back({{}, fewest, counts});
  }
  if (plan.model.value().parts.size() > 1) add_encoder_cuts(plan, pp, cuts);
  return cuts;
}

/// The sizes of `dp_shard` to try, the whole of `dp` first.
std::vector<int64_t> shard_degrees(const Plan& plan, const PartialLayout& mesh, int64_t zero) {
  const PartialLayout& written = plan.layout;
  const int64_t dp = mesh.dp.value();
  if (const auto shard = written.degrees[Axis::dp_shard]) return {*shard};
  if (const auto replicas = written.degrees[Axis::dp_replicate]) return {dp / *replicas};
  const auto is_ordered = [&](Axis axis) {
    return !written.order || std::ranges::count(*written.order, axis) > 0;
  };
  if (!is_ordered(Axis::dp_shard)) return {1};
  // Replicas save traffic where shards are sent in every pass, which a pipeline multiplies anyway.
  if (zero < 2 || mesh.degrees[Axis::pp] != 1 || written.hsdp) return {dp};
  std::vector<int64_t> all = divisors(dp);
  std::ranges::reverse(all);
  return all;
}

void add_zero_stage(const Plan& plan, PartialLayout trial, Trials& trials) {
  const PartialLayout& written = plan.layout;
  const int64_t zero = trial.zero.value();
  const int64_t dp = trial.dp.value();
  const int64_t sp = trial.sp.value();
  const bool is_open = !written.degrees[Axis::dp_shard] && !written.degrees[Axis::dp_replicate];
  for (const int64_t shard : shard_degrees(plan, trial, zero)) {
    trial.degrees[Axis::dp_shard] = shard;
    trial.degrees[Axis::dp_replicate] = dp / shard;
    // With a single shard, every stage is stage 0.
    const bool shards_nothing = zero > 0 && shard * sp == 1 && !written.hsdp;
    if (!shards_nothing || (written.zero && (shard == dp || !is_open))) trials.push_back(trial);
  }

  const int64_t world = plan.cluster.value().gpus;
  if (zero < 3 || written.hsdp || !is_open || dp * sp * trial.degrees[Axis::cfg].value() < world) {
    return;
  }
  trial.degrees[Axis::dp_shard] = dp;
  trial.degrees[Axis::dp_replicate] = 1;
  // Under `torch`, most of these grids are among the divisions of `dp` above.
  const bool has_equals = written.framework == Framework::torch && dp * sp == world;
  for (const int64_t shard : divisors(world)) {
    trial.hsdp = {world / shard, shard};
    if (shard > 1 && !(has_equals && shard % sp == 0)) trials.push_back(trial);
  }
}

}  // namespace

Trials mesh_choices(const Plan& plan, Breadth breadth) {
  using enum Axis;
  const PartialLayout& written = plan.layout;
  const Workload& workload = plan.workload;
  const Cluster& cluster = plan.cluster.value();
  const int64_t gpus = cluster.gpus;
  const bool is_wide = breadth == Breadth::wide;
  const int64_t most_tp = is_wide ? plan.model.value().backbone().heads : island_of(cluster);
  const int64_t most_sp =
      is_wide || written.degrees[ring] || written.degrees[ulysses]
          ? gpus
          : std::max({cluster.gpus_per_node, workload.seq_len / kFewestLocalTokens,
                      gpus / workload.global_batch});
  const int64_t most_pp =
      written.stage_layers ? limits::kStages : plan.model.value().backbone().layers;
  const int64_t branches = !workload.trains() && workload.guidance ? 2 : 1;
  const int64_t fixed_dp =
      written.degrees[dp_replicate].value_or(1) * written.degrees[dp_shard].value_or(1);
  const bool dp_is_fixed = written.degrees[dp_replicate] && written.degrees[dp_shard];

  Trials meshes;
  PartialLayout mesh = written;
  const auto degrees = [&](Axis axis, int64_t ranks, int64_t most) {
    return degrees_of(ranks, written.degrees[axis], most);
  };
  for (const int64_t stages : degrees(pp, gpus, std::min(most_pp, limits::kStages))) {
    const int64_t ranks = gpus / stages;
    for (const int64_t copies : degrees(cfg, ranks, branches)) {
      for (const int64_t width : degrees(tp, ranks / copies, most_tp)) {
        for (const int64_t sp : degrees_of(ranks / copies / width, written.sp, most_sp)) {
          const int64_t dp = ranks / copies / width / sp;
          if (written.dp.value_or(dp) != dp || (dp_is_fixed ? dp != fixed_dp : dp % fixed_dp != 0))
            continue;
          for (const int64_t members : degrees(ring, sp, sp)) {
            if (written.degrees[ulysses].value_or(sp / members) != sp / members) continue;
            mesh.degrees = {{stages, {}, {}, copies, members, sp / members, width}};
            mesh.dp = dp;
            mesh.sp = sp;
            add_expert_grids(plan, mesh, ranks, meshes);
          }
        }
      }
    }
  }
  return meshes;
}

int64_t etp_of(const PartialLayout& mesh, const Model& model) {
  const bool follows =
      conventions_of(mesh.framework).etp_is_tp && !model.backbone().experts_by_head;
  return mesh.etp.value_or(follows ? mesh.degrees[Axis::tp].value() : 1);
}

std::vector<int64_t> micro_batch_choices(const Plan& plan, const PartialLayout& mesh) {
  const Workload& workload = plan.workload;
  const Model& model = plan.model.value();
  const int64_t share = std::max<int64_t>(1, workload.global_batch / mesh.dp.value());
  if (plan.layout.micro_batch_size) return {*plan.layout.micro_batch_size};
  if (const auto count = plan.layout.num_micro_batches) {
    return {std::max<int64_t>(1, share / *count)};
  }
  // Whatever is recomputed, a stage keeps the input of each of its layers.
  const int64_t inputs =
      workload.trains() ? model.backbone().layers / mesh.degrees[Axis::pp].value() : 1;
  const int64_t tokens = workload.seq_len / (mesh.sp.value() * mesh.degrees[Axis::tp].value());
  const double sample = static_cast<double>(inputs * tokens) *
                        static_cast<double>(model.backbone().hidden * bytes_of(workload.dtype));
  std::vector<int64_t> sizes = divisors(share);
  std::erase_if(sizes, [&](int64_t size) {
    return size > 1 && static_cast<double>(size) * sample > plan.cluster.value().gpu.memory;
  });
  return sizes;
}

std::vector<Staging> staging_choices(const Plan& plan, int64_t pp) {
  using enum Schedule;
  std::vector<Staging> stagings;
  for (Staging cut : cuts_of(plan, pp)) {
    std::vector<Schedule> schedules{one_f_one_b};
    if (pp > 1 && plan.workload.trains()) schedules.push_back(zero_bubble);
    if (cut.virtual_stages > 1) schedules = {interleaved};
    if (cut.virtual_stages == 2 && plan.workload.trains()) {
      // DualPipe's gain is the overlap of a forward pass with another's backward pass.
      schedules.push_back(plan.runtime.overlap_ep ? dualpipe_v : zero_bubble_v);
    }
    for (const Schedule schedule : fixed_or(plan.layout.schedule, schedules)) {
      cut.schedule = schedule;
      stagings.push_back(cut);
    }
  }
  return stagings;
}

bool tries_host(const Plan& plan, Breadth breadth) {
  constexpr double kStateBytes = 16;  // Of a parameter: weights twice, gradient and two moments.
  constexpr double kShare = 0.1;
  const Cluster& cluster = plan.cluster.value();
  return !plan.workload.trains() || breadth == Breadth::wide ||
         kStateBytes * static_cast<double>(count_parameters(plan.model.value())) >
             kShare * cluster.gpu.memory * static_cast<double>(cluster.gpus);
}

std::vector<ShardingKind> sharding_kinds(const Plan& plan, const PartialLayout& mesh,
                                         bool with_host) {
  const PartialLayout& written = plan.layout;
  const bool trains = plan.workload.trains();
  std::vector offloads{Offload::none};
  if (with_host) offloads.push_back(Offload::layerwise);
  if (!trains && mesh.dp.value() * mesh.sp.value() > 1) {
    offloads.push_back(Offload::layerwise_allgather);
  }
  std::vector<int64_t> stages{0, 1, 2, 3};
  if (!trains) stages = {0, 3};
  if (written.hsdp) stages = {3};

  std::vector<ShardingKind> kinds;
  for (const Offload offload : fixed_or(written.offload, offloads)) {
    // Streaming the layers already puts their optimizer's state on the host.
    const bool tries_optimizer = trains && with_host && offload == Offload::none;
    for (const bool on_host :
         fixed_or(written.offload_optimizer,
                  tries_optimizer ? std::vector{false, true} : std::vector{false})) {
      for (const int64_t zero : fixed_or(written.zero, stages)) {
        // It saves little over zero 2, so it is tried only where both keys ask for it.
        if (zero == 3 && offload != Offload::none && !(written.zero && written.offload)) continue;
        kinds.push_back({zero, offload, on_host});
      }
    }
  }
  return kinds;
}

Trials sharding_choices(const Plan& plan, const PartialLayout& mesh, bool with_host) {
  Trials trials;
  PartialLayout trial = mesh;
  for (const auto& [zero, offload, on_host] : sharding_kinds(plan, mesh, with_host)) {
    trial.zero = zero;
    trial.offload = offload;
    trial.offload_optimizer = on_host;
    add_zero_stage(plan, trial, trials);
  }
  return trials;
}

}  // namespace meshwright
