#include "planner/cost/cached/cost_model.h"

#include <algorithm>
#include <map>

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "planner/cost/items.h"
#include "planner/cost/timeline.h"
#include "planner/ir/op_work.h"
#include "planner/lower/lower.h"
#include "planner/nn/inventory.h"
#include "tests/planner/fixtures.h"
#include "tests/planner/random_plan.h"

namespace meshwright {
namespace {

using Catch::Approx;

Explanation explained(const Job& job, std::string_view cluster = "gpu: h100") {
  Cluster fitted = cluster_from(cluster);
  fitted.gpus = job.layout.world_size();
  return explain(job, fitted);
}

Cost cost_of_8b(std::string_view layout, std::string_view cluster = "gpu: h100") {
  return explained(llama_8b_job(layout), cluster).cost;
}

/// A summary waits for the host only at sync points, and a program's cost at each op. They differ
/// by a few percent where tiny replayed kernels alternate with those that the host launches.
Job without_replays(Job job) {
  job.runtime.compile_regions = false;
  return job;
}

/// The kernels of these ops hold buffers that the program does not name.
bool is_recurrent(OpKind kind) {
  return kind == OpKind::delta_rule || kind == OpKind::delta_rule_grad ||
         kind == OpKind::selective_scan || kind == OpKind::selective_scan_grad;
}

/// The most that a role has allocated, found by walking every op of its step.
double scan_liveness(const Role& role) {
  const auto on_device = [](const Value& value) {
    return value.on_host || value.is_view ? 0 : value.copies * expected_bytes(value);
  };
  double bytes = 0;
  for (const Unit& unit : role.code->units) {
    const auto& sharded_state = unit.block->sharded_state;
    if (!sharded_state) continue;
    bytes += on_device(unit.block->values[sharded_state->master]);
    for (const ValueId moment : sharded_state->moments)
      bytes += on_device(unit.block->values[moment]);
  }
  double peak = bytes;
  std::map<Slot, double> live;
  for (Cursor cursor(role); !cursor.done(); ++cursor) {
    const Instruction instruction = *cursor;
    for (const ValueId id : instruction.op->outputs) {
      bytes += live[instruction.slot(id)] = on_device(instruction.value(id));
    }
    // Flash attention sums the queries' gradient in fp32.
    const bool sums = instruction.op->kind == OpKind::attention_grad;
    double workspace =
        sums ? 4 * expected_elements(instruction.value(instruction.op->outputs[0]).shape) : 0;
    if (is_recurrent(instruction.op->kind)) {
      const OpWork work = work_of(*instruction.op, *instruction.unit->block);
      workspace = work.workspace;
      bytes += work.saved;
      live.at(instruction.slot(instruction.op->outputs.back())) += work.saved;
    }
    peak = std::max(peak, bytes + workspace);
    if (instruction.op->kind != OpKind::release) continue;
    for (const ValueId id : instruction.op->inputs) {
      bytes -= live.at(instruction.slot(id));
      live.erase(instruction.slot(id));
    }
  }
  CHECK(live.empty());
  return peak;
}

TEST_CASE("parameters are counted as Hugging Face counts them") {
  CHECK(count_parameters(llama_8b_job("").model) == 8'030'261'248);
  CHECK(count_parameters(tiny_job("").model) -
            count_parameters(tiny_job("", "tied_embeddings: true").model) ==
        int64_t{32} * 16);
}

TEST_CASE("a step takes six FLOPs for each weight and token, and those of attention") {
  constexpr double kLayerWeights = 16 * (16 + 8 + 8 + 16 + 3 * 24);
  constexpr double kHeadWeights = 16 * 32;
  // Two products of width 16, over half of the 8 positions.
  constexpr double kAttention = 2 * 16 * 4;
  const Job job = tiny_job("");
  CHECK(model_flops(job.model, job.workload) ==
        6 * 64 * (4 * (kLayerWeights + kAttention) + kHeadWeights));
}

TEST_CASE("data parallelism keeps and sends what the ZeRO paper says") {
  constexpr double kParameters = 8'030'261'248;
  const Explanation plain = explained(llama_8b_job("dp: 8"));
  CHECK(plain.cost.memory.by_use[Use::weights] == Approx(6 * kParameters));
  CHECK(plain.cost.memory.by_use[Use::gradients] == Approx(4 * kParameters));
  CHECK(plain.cost.memory.by_use[Use::optimizer] == Approx(8 * kParameters));
  CHECK(plain.traffic.at(0).bytes == Approx(2 * 4 * kParameters * 7 / 8));
  CHECK(cost_of_8b("dp: 8, zero: 1").memory.by_use[Use::optimizer] == Approx(8 * kParameters / 8));
}

TEST_CASE("memory falls with each ZeRO stage, and with each way to split activations") {
  const auto bytes = [](std::string_view layout) { return cost_of_8b(layout).memory.allocated; };
  CHECK(bytes("dp: 8, zero: 1") < bytes("dp: 8, zero: 0"));
  CHECK(bytes("dp: 8, zero: 2") < bytes("dp: 8, zero: 1"));
  CHECK(bytes("dp: 8, zero: 3") < bytes("dp: 8, zero: 2"));
  CHECK(bytes("tp: 8") < bytes("tp: 8, tp_sequence_parallel: false"));
  CHECK(bytes("tp: 8") < bytes("tp: 8, micro_batch_size: 2"));
  CHECK(bytes("ulysses: 8") < bytes("dp: 8"));
  CHECK(bytes("pp: 8") < bytes("pp: 8, schedule: gpipe"));
}

TEST_CASE("a step is slower on slower hardware, and with tp across nodes") {
  // With one sample at a time the host would set the pace.
  const std::string layout = "dp: 2, tp: 8, micro_batch_size: 4";
  const double usual = cost_of_8b(layout).time.step;
  CHECK(usual < cost_of_8b(layout, "gpu: a100-80gb").time.step);
  CHECK(usual < cost_of_8b(layout, "gpu: h100, network: 10Gb/s").time.step);
  CHECK(usual < cost_of_8b(layout + ", order: [tp, dp]").time.step);
}

TEST_CASE("the summarised peak of a random job is that of an op-by-op scan") {
  const auto seed = GENERATE(range(0, 60));
  // Past four micro-batches a stage, the peak is extrapolated.
  const int64_t times = GENERATE(1, 7);
  const std::string plan = random_plan(seed);
  CAPTURE(seed, plan, times);
  Job job = job_from(plan);
  if (times > 1 && job.layout.schedule == Schedule::listed) return;
  job.workload.dtype = seed % 2 == 0 ? DType::bf16 : DType::fp32;
  job.workload.global_batch *= times;
  job.layout.num_micro_batches *= times;
  // The scan knows only the program's own buffers.
  job.runtime.reduce_in_place = job.runtime.ddp_buckets = false;
  job.runtime.fused_kernels = true;
  job.runtime.attention.reset();
  job.runtime.fp32_logit_copies = 0;
  job.runtime.autocast = false;
  job.runtime.loss_chunks = 1;

  const Explanation explanation = explained(job);
  double worst = 0;
  for (size_t stage = 0; const Role& role : lower(job).roles) {
    CAPTURE(stage);
    const double peak = scan_liveness(role);
    CHECK(explanation.stages.at(stage++).allocated == Approx(peak));
    worst = std::max(worst, peak);
  }
  CHECK(explanation.cost.memory.allocated == Approx(worst));
}

TEST_CASE("the timeline of a random job has the time and the peaks of its summary") {
  const auto seed = GENERATE(range(0, 40));
  const std::string plan = random_plan(seed);
  CAPTURE(seed, plan);
  Job job = without_replays(job_from(plan));
  job.workload.global_batch *= 1 + 4 * (seed % 2);
  job.layout.num_micro_batches *= 1 + 4 * (seed % 2);
  Cluster cluster = cluster_from("gpu: h100");
  cluster.gpus = job.layout.world_size();

  const Explanation explanation = explain(job, cluster);
  const Timeline timeline = timeline_of(job, cluster, seed % 3 == 0 ? 0 : kMostTimelineOps);
  CHECK(timeline.seconds == Approx(explanation.cost.time.step).epsilon(0.02));
  for (size_t index = 0; const StageTimeline& stage : timeline.stages) {
    double peak = 0;
    for (const MemoryPoint& point : stage.memory) peak = std::max(peak, total(point.by_use));
    CHECK(peak == Approx(explanation.stages.at(index++).allocated));
    CHECK(stage.ops.empty() == (seed % 3 == 0));
  }
}

TEST_CASE("the items of a random job add up to its kernels and its peak") {
  const auto seed = GENERATE(range(0, 60));
  const std::string plan = random_plan(seed);
  CAPTURE(seed, plan);
  const Program program = lower(job_from(plan));
  Cluster cluster = cluster_from("gpu: h100");
  cluster.gpus = program.mesh.world_size();
  for (const RankCost& rank : cost(program, cluster).ranks) {
    KernelSeconds kernels;
    Bytes held;
    for (const CostItem& item :
         cost_items(program.role_of(rank.rank), at_slowest_pace(cluster).gpu)) {
      kernels[item.kind] += item.seconds;
      held = sum(held, item.held);
    }
    for (const KernelKind kind : every<KernelKind>())
      CHECK(kernels[kind] == Approx(rank.kernels[kind]));
    CHECK(total(held) == Approx(total(rank.peak)));
  }
}

TEST_CASE("the cost of a random job's program is that of its summary") {
  const auto seed = GENERATE(range(0, 100));
  const std::string plan = random_plan(seed);
  CAPTURE(seed, plan);
  const Job job = without_replays(job_from(plan));
  const Explanation cached = explained(job);
  const ProgramCost whole = cost(lower(job), cluster_from("gpu: h100"));

  CHECK(whole.seconds == Approx(cached.cost.time.step).epsilon(0.02));
  REQUIRE(whole.ranks.size() == cached.stages.size());
  for (const Memory& stage : cached.stages) {
    CHECK(total(whole.ranks[stage.stage].peak) == Approx(stage.allocated));
  }
  const RankCost& busiest = whole.ranks[cached.cost.time.stage];
  CHECK(busiest.compute == Approx(cached.cost.time.compute - cached.cost.time.launching));
  REQUIRE(busiest.traffic.size() == cached.traffic.size());
  for (size_t i = 0; i < cached.traffic.size(); ++i) {
    CHECK(busiest.traffic[i].group == cached.traffic[i].group);
    CHECK(busiest.traffic[i].bytes == Approx(cached.traffic[i].bytes));
    CHECK(busiest.traffic[i].seconds == Approx(cached.traffic[i].seconds));
  }
}

TEST_CASE("the parts of a random job's step add up, and its lower bound is below it") {
  const auto seed = GENERATE(range(0, 60));
  const std::string plan = random_plan(seed);
  CAPTURE(seed, plan);
  const Job job = job_from(plan);
  const Cost cost = explained(job).cost;

  double parts = cost.time.compute + cost.time.bubble;
  for (const double waiting : cost.time.exposed.values) parts += waiting;
  CHECK(parts == Approx(cost.time.step));

  Cluster cluster = cluster_from("gpu: h100");
  cluster.gpus = job.layout.world_size();
  CostModel model(job, cluster);
  const LowerBound lower_bound = model.corrected(
      model.lower_bound(job.layout)
          .of(model.layer_pass(job.layout), model.layer_parameter_work(job.layout)));
  CHECK(lower_bound.seconds <= cost.time.step);
  CHECK(lower_bound.bytes <= cost.memory.allocated);
}

}  // namespace
}  // namespace meshwright
