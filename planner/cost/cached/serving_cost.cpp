#include "planner/cost/cached/serving_cost.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "planner/base/integers.h"
#include "planner/base/limits.h"
#include "planner/cost/cached/encoder_costs.h"
#include "planner/lower/generation.h"
#include "planner/nn/inventory.h"

namespace meshwright {
namespace {

double as_real(int64_t count) { return static_cast<double>(count); }

/// An engine has no casts or copies around its kernels, and an all-reduce of its own for small
/// messages. It replays a compiled pass as a CUDA graph, with the collectives in it.
Cluster under_engine(Cluster cluster, const Runtime& runtime) {
  Constants& constants = cluster.gpu.constants;
  constants.op_overhead = constants.extra_traffic = constants.plain_overhead =
      constants.plain_traffic = 0;
  constants.nvlink_hop *= constants.engine_latency_share;
  constants.local_chunk *= constants.engine_latency_share;
  if (!runtime.compile_regions) return cluster;
  constants.kernel_launch = std::min(constants.kernel_launch, constants.graph_launch);
  constants.inference_dispatch = constants.compiled_dispatch = constants.plain_collective_dispatch =
      0;
  return cluster;
}

double busy_time(const RankCost& rank) {
  double seconds = rank.compute + rank.launching;
  for (const auto& [group, exposed] : rank.exposed) seconds += exposed;
  return seconds;
}

struct PassCost {
  double latency = 0;            ///< Through all stages, one after another.
  double busiest = 0;            ///< What it takes of the slowest stage.
  std::vector<RankCost> stages;  ///< Of one rank of each.
};

PassCost cost_by_stage(const Program& program, const Cluster& cluster) {
  ProgramCost whole = cost(program, cluster);
  PassCost pass{whole.seconds, 0, std::vector<RankCost>(program.roles.size())};
  for (RankCost& rank : whole.ranks) {
    pass.busiest = std::max(pass.busiest, busy_time(rank));
    const int64_t stage = program.mesh[Group::pp].index_of(rank.rank);
    pass.stages[stage] = std::move(rank);
  }
  return pass;
}

/// By stage, what a rank keeps of one request at its full length.
std::vector<double> cache_of_request(const Program& pass, int64_t requests) {
  std::vector<double> bytes(pass.roles.size());
  for (size_t stage = 0; stage < bytes.size(); ++stage) {
    for (const Unit& unit : pass.roles[stage].code->units) {
      for (const Value& value : unit.block->values) {
        if (value.use == Use::cache) bytes[stage] += expected_bytes(value) / as_real(requests);
      }
    }
  }
  return bytes;
}

Memory memory_of(int64_t stage, Bytes by_use, const Job& job, const Cluster& cluster,
                 double growth = 1) {
  for (double& part : by_use.values) part *= growth;
  const double extra = growth * job.workload.extra_memory;
  const double available = std::min(available_memory(cluster, job.layout),
                                    job.runtime.memory_utilization * cluster.gpu.memory);
  return {reservation_of(total(by_use) + extra, by_use[Use::weights] + by_use[Use::cache] + extra,
                         available, job.runtime, cluster.gpu.constants),
          stage, by_use};
}

void add_time(const RankCost& rank, double passes, StepTime& time) {
  time.compute += passes * (rank.compute + rank.launching);
  time.launching += passes * rank.launching;
  add_kernels(rank.kernels, passes, time.kernels);
  for (const auto& [group, exposed] : rank.exposed) time.exposed[group] += passes * exposed;
}

void add_sent(const RankCost& rank, double passes, std::vector<Traffic>& all) {
  for (const Traffic& each : rank.traffic) {
    auto own = std::ranges::lower_bound(all, each.group, {}, &Traffic::group);
    if (own == all.end() || own->group != each.group) {
      own = all.insert(own, {each.group, each.members, each.farthest});
    }
    own->bytes += passes * each.bytes;
    own->seconds += passes * each.seconds;
    for (const Medium link : every<Medium>()) {
      own->bytes_by_link[link] += passes * each.bytes_by_link[link];
    }
  }
}

ServedPass mean_decoding(const Job& job) {
  return {job.layout.micro_batch_size, 1, job.workload.seq_len + (job.workload.output_len - 1) / 2};
}

/// The passes of one replica, and how many of each make a step.
class SteadyLoad {
 public:
  SteadyLoad(const Job& job, const Cluster& cluster)
      : job_(job),
        cluster_(under_engine(cluster, job.runtime)),
        requests_(ceil_div(job.workload.global_batch, job.layout.dp())),
        steps_(as_real(std::max<int64_t>(1, job.workload.output_len - 1))),
        chunks_(as_real(ceil_div(job.workload.seq_len, job.runtime.batched_tokens))) {
    const int64_t prompt = job.workload.seq_len;
    const Program decoding = lower_pass(job, mean_decoding(job));
    cache_ = cache_of_request(decoding, job.layout.micro_batch_size);
    decode_ = cost_by_stage(decoding, cluster_);
    // The engine samples, and schedules the next pass.
    const double between = cluster_.gpu.constants.engine_step;
    decode_.stages.back().launching += between;
    decode_.latency += between;
    decode_.busiest = std::max(decode_.busiest, busy_time(decode_.stages.back()));
    prefill_ = cost_of({1, prompt});
    const int64_t most = std::min(job.runtime.batched_tokens, prompt * requests_);
    fullest_ = most == prompt ? prefill_ : cost_of({1, most});
    // Each chunk reads the weights again, which shows if it is too short to hide that.
    if (chunks_ > 1) {
      const double in_chunks = without_encoders(fullest_, most) * as_real(prompt) / as_real(most);
      chunking_ += std::max(0.0, in_chunks - without_encoders(prefill_, prompt)) / prefill_.latency;
    }
  }

  /// The engine admits a request, and returns its token, beside the passes of the others.
  [[nodiscard]] double prefill_seconds() const {
    return passes_of_prefill() + cluster_.gpu.constants.engine_request;
  }

  /// A micro-batch starts its next pass when it has left the last stage and the first is free.
  [[nodiscard]] double decode_seconds() const {
    return std::max(decode_.latency, as_real(job_.layout.num_micro_batches) * decode_.busiest);
  }

  /// Of a request, from its arrival to its last token.
  [[nodiscard]] double request_seconds(double step) const {
    return prefill_seconds() + steps_ * step;
  }

  void explain_time(Explanation& explanation) const {
    const double batches = as_real(job_.layout.num_micro_batches);
    const double prefills = as_real(requests_ - 1) / steps_;
    // A prefill holds up the micro-batches behind it, unless those have prefills of their own.
    const double added = std::max(prefills * chunking_ * prefill_.busiest,
                                  std::min(1.0, prefills) * passes_of_prefill());
    const double saved =
        prefills > 0 ? std::min(added, std::min(batches, prefills * chunks_) * saving()) : 0;

    const double decodes = batches - saved / decode_.busiest;
    const auto busy = [&](size_t stage) {
      return decodes * busy_time(decode_.stages[stage]) +
             prefills * chunking_ * busy_time(prefill_.stages[stage]);
    };
    size_t busiest = 0;
    for (size_t stage = 1; stage < cache_.size(); ++stage) {
      if (busy(stage) > busy(busiest)) busiest = stage;
    }
    StepTime& time = explanation.cost.time;
    time = {decode_seconds() + added - saved, static_cast<int64_t>(busiest)};
    add_time(decode_.stages[busiest], decodes, time);
    add_time(prefill_.stages[busiest], prefills * chunking_, time);
    if (job_.layout.pp() > 1) time.bubble = std::max(0.0, time.step - busy(busiest));
    add_sent(decode_.stages[busiest], batches, explanation.traffic);
    if (prefills > 0) add_sent(prefill_.stages[busiest], prefills, explanation.traffic);
  }

  /// With every request at its full length, during the largest pass.
  [[nodiscard]] Memory memory(int64_t stage, double growth) const {
    Bytes by_use = std::ranges::max({decode_.stages[stage].peak, fullest_.stages[stage].peak}, {},
                                    [](const Bytes& bytes) { return total(bytes); });
    by_use[Use::cache] = as_real(requests_) * cache_[stage];
    return memory_of(stage, by_use, job_, cluster_, growth);
  }

  /// Of all replicas together, if `stages` are a replica's.
  [[nodiscard]] int64_t max_requests(const std::vector<Memory>& stages) const {
    double most = limits::kBatch;
    for (const Memory& each : stages) {
      const double room = each.available - (each.high - each.by_use[Use::cache]);
      if (room < 0) return 0;
      if (each.by_use[Use::cache] == 0) continue;
      most = std::min(most, std::floor(room / (each.by_use[Use::cache] / as_real(requests_))));
    }
    return static_cast<int64_t>(most) * job_.layout.dp();
  }

  /// Its time is that of the other requests' prefills in one step.
  [[nodiscard]] PartCost encoder(std::string_view name) const {
    Job prefill = job_;
    prefill.workload.capacity = job_.workload.seq_len + job_.workload.output_len;
    prefill.workload.global_batch = job_.layout.dp();
    prefill.layout.micro_batch_size = prefill.layout.num_micro_batches = 1;
    Stages stages(prefill, cluster_.gpu);
    Network network(cluster_);
    PartCost part = encoder_cost(name, prefill, stages.summarize(prefill.layout), network);
    part.seconds *= as_real(requests_ - 1) / steps_;
    return part;
  }

 private:
  /// The chunks of one prompt follow each other through a pipeline.
  [[nodiscard]] double passes_of_prefill() const {
    return chunking_ * (prefill_.latency + (chunks_ - 1) * prefill_.busiest) / chunks_;
  }

  /// The latency of a prefill of so many tokens, whose cost with the encoders is `pass`. Those run
  /// once for a prompt, however many chunks it has.
  [[nodiscard]] double without_encoders(const PassCost& pass, int64_t tokens) const {
    if (job_.workload.images == 0 && job_.workload.audio_seconds == 0) return pass.latency;
    Job text = job_;
    text.workload.images = 0;
    text.workload.audio_seconds = 0;
    return cost_by_stage(lower_pass(text, {1, tokens}), cluster_).latency;
  }

  [[nodiscard]] PassCost cost_of(const ServedPass& pass) const {
    return cost_by_stage(lower_pass(job_, pass), cluster_);
  }

  /// A pass that has a prefill takes the decoding requests along. They still read their caches, but
  /// the weights are read and the kernels launched only once.
  [[nodiscard]] double saving() const {
    const int64_t batch = job_.layout.micro_batch_size;
    const double apart = cost_of({batch, 1, 1}).busiest;
    const double along = cost_of({1, job_.workload.seq_len + batch}).busiest - prefill_.busiest;
    return std::clamp(apart - along, 0.0, std::min(apart, decode_.busiest));
  }

  const Job& job_;
  Cluster cluster_;
  int64_t requests_;  ///< Of the fullest replica.
  double steps_;      ///< Of decoding, for one request. Its prefill gives the first token.
  double chunks_;     ///< Of a prompt.
  double chunking_ = 1;
  std::vector<double> cache_;
  PassCost decode_, prefill_, fullest_;
};

/// The factors that the cluster's measured runs put on the time and on the memory.
std::pair<double, double> measured_factors(const Layout& layout, Cluster cluster) {
  Correction time(true);
  Correction memory(false);
  if (const auto runs = std::exchange(cluster.measured, nullptr)) {
    for (const auto& [job, step_time, bytes, spread] : *runs) {
      cluster.gpus = job.layout.world_size();
      const Cost predicted = explain_serving(job, cluster).cost;
      if (step_time) time.add(job.layout, *step_time, predicted.time.step);
      if (bytes) memory.add(job.layout, *bytes, predicted.memory.allocated);
    }
  }
  return {time.factor(layout), memory.factor(layout)};
}

}  // namespace

Explanation explain_serving(const Job& job, const Cluster& cluster) {
  const SteadyLoad load(job, cluster);
  const auto [pace, growth] = measured_factors(job.layout, cluster);
  Explanation explanation{.time_correction = pace};
  Cost& figures = explanation.cost;

  load.explain_time(explanation);
  StepTime& time = figures.time;
  const double request = pace * load.request_seconds(time.step);
  time.scale(pace);
  for (Traffic& each : explanation.traffic) each.seconds *= pace;

  double cache = 0;
  for (int64_t stage = 0; stage < job.layout.pp(); ++stage) {
    const Memory& memory = explanation.stages.emplace_back(load.memory(stage, growth));
    cache = std::max(cache, memory.by_use[Use::cache]);
  }
  figures.memory = std::ranges::max(explanation.stages, {}, &Memory::reserved);
  figures.host.available = cluster.node_memory();

  PartCost rest{.seconds = time.step,
                .weights = figures.memory.by_use[Use::weights],
                .memory = figures.memory.allocated};
  for (const auto& [name, parameters] : parameters_by_part(job.model)) {
    const bool is_encoder = name != job.model.backbone().name;
    PartCost& part = explanation.parts.emplace_back(is_encoder ? load.encoder(name) : rest);
    part.name = name;
    part.parameters = parameters;
    if (!is_encoder) continue;
    part.seconds *= pace;
    rest.seconds -= part.seconds;
    if (figures.memory.stage > 0) continue;
    rest.weights -= part.weights;
    rest.memory -= part.weights;
  }

  Workload whole = job.workload;
  whole.seq_len += whole.output_len - 1;
  const double peak = cluster.gpu.flops * as_real(job.layout.world_size());
  figures.mfu = model_flops(job.model, whole) / (peak * request);
  figures.tokens_per_second = as_real(whole.global_batch * whole.output_len) / request;
  figures.serving = {pace * load.prefill_seconds(), pace * load.decode_seconds(), cache,
                     load.max_requests(explanation.stages)};
  return explanation;
}

Timeline timeline_of_decoding(const Job& job, const Cluster& cluster, int64_t most_ops) {
  const Explanation explanation = explain_serving(job, cluster);
  Timeline timeline =
      timeline_of(lower_pass(job, mean_decoding(job)), under_engine(cluster, job.runtime), most_ops,
                  explanation.time_correction);
  const Mesh mesh(job.layout);
  for (StageTimeline& stage : timeline.stages) {
    const Memory& memory = explanation.stages[mesh[Group::pp].index_of(stage.first_rank)];
    for (MemoryPoint& point : stage.memory) point.by_use[Use::cache] = memory.by_use[Use::cache];
  }
  return timeline;
}

Explanation explain_generation(const Job& job, const Cluster& cluster,
                               std::optional<int64_t> stage) {
  const PassCost whole = cost_by_stage(lower(job), cluster);
  Explanation explanation;
  for (const RankCost& rank : whole.stages) {
    const int64_t index = std::ssize(explanation.stages);
    explanation.stages.push_back(memory_of(index, rank.peak, job, cluster));
  }
  explanation.cost.memory = stage ? explanation.stages[*stage]
                                  : std::ranges::max(explanation.stages, {}, &Memory::reserved);
  StepTime& time = explanation.cost.time;
  time = {whole.latency, stage.value_or(std::ranges::max_element(whole.stages, {}, busy_time) -
                                        whole.stages.begin())};
  add_time(whole.stages[time.stage], 1, time);
  return explanation;
}

}  // namespace meshwright
