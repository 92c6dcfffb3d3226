#include <algorithm>
#include <string>
#include <vector>

#include "planner/cluster/cluster.h"
#include "planner/interop/equations.h"
#include "planner/interop/facts.h"
#include "planner/interop/reading.h"

namespace meshwright::interop {

namespace {

/// The facts with all that follows from the number of GPUs and the batch.
Facts with_sizes_solved(Facts facts) {
  if (facts.contains("cluster.nodes")) {
    facts.emplace("cluster.gpus_per_node", Cluster{}.gpus_per_node);
  }
  const auto advances = [&](const Equation& equation) { return solve_for_one(equation, facts); };
  while (std::ranges::any_of(job_sizes(), advances) ||
         std::ranges::any_of(axis_totals(), advances)) {
  }
  return facts;
}

/// torchtitan has a number of tokens by default, which need not be whole sequences.
void derive_size_from_tokens(Reading& reading) {
  Facts& facts = reading.facts;
  const auto tokens = count_of(facts, "job.usual_tokens");
  if (!tokens || facts.contains("layout.micro_batch_size") ||
      reading.open.contains("layout.micro_batch_size")) {
    return;
  }
  const int64_t length = count_of(facts, "workload.seq_len").value_or(0);
  const bool is_stated = facts.contains("job.training.num_tokens_per_microbatch_per_dp_rank");
  if (!is_stated && length > 0 && *tokens % length == 0) {
    facts["layout.micro_batch_size"] = *tokens / length;
  } else {
    reading.open.insert("layout.micro_batch_size");
  }
}

/// ms-swift accumulates until a step has a number of samples, unless it is told how often.
void derive_usual_accumulation(Reading& reading) {
  Facts& facts = reading.facts;
  const auto samples = count_of(facts, "job.least_batch");
  if (!samples || reading.open.contains("layout.num_micro_batches")) return;
  Facts sizes = with_sizes_solved(facts);
  if (sizes.contains("layout.num_micro_batches")) return;
  sizes.emplace("job.world_size", 1);
  const std::vector<std::string> factors{"job.world_size", "layout.micro_batch_size"};
  if (const auto each = product_of(sizes, factors)) {
    facts["layout.num_micro_batches"] = ceil_div(*samples, *each);
  }
}

/// Whether `layers_per_stage` would leave the ranks with different numbers of stages.
void derive_uneven_stages(Facts& facts, int64_t pp) {
  const auto layers = count_of(facts, "job.layers");
  const int64_t each = count_of(facts, "job.layers_per_stage").value_or(0);
  if (!layers || each < 1) return;
  const int64_t weight = *layers + count_of(facts, "job.first_stage_less").value_or(0) +
                         count_of(facts, "job.last_stage_less").value_or(0);
  facts["job.stages_are_uneven"] = ceil_div(weight, each) % pp != 0;
}

}  // namespace

// torchtitan and NeMo Automodel say how much goes through the model, or once through the pipeline,
// and repeat that until the global batch is done. A plan repeats only the first.
void derive_batch(Reading& reading) {
  Facts& facts = reading.facts;
  const int64_t pp = count_of(facts, "layout.pp").value_or(1);
  if (pp > 1) derive_uneven_stages(facts, pp);
  derive_usual_accumulation(reading);

  auto passes = count_of(facts, "job.pipeline_micro_batches");
  bool is_ragged = false;
  if (const auto local = count_of(facts, "job.local_batch")) {
    const int64_t size = pp > 1 ? count_of(facts, "job.pipeline_batch_size").value_or(1) : *local;
    facts.emplace("layout.micro_batch_size", size);
    if (size < 1) return;
    passes = *local / size;
    is_ragged = *local % size != 0;
  } else if (reading.open.contains("job.local_batch")) {
    reading.open.insert("layout.micro_batch_size");
    return;
  } else {
    derive_size_from_tokens(reading);
  }
  if (!passes) return;

  if (!facts.contains("workload.global_batch") && !reading.open.contains("workload.global_batch") &&
      !facts.contains("job.training.num_tokens_per_train_step")) {
    facts.emplace("layout.num_micro_batches", pp > 1 ? *passes : 1);
  }
  if (pp == 1) return;
  const auto all = count_of(with_sizes_solved(facts), "layout.num_micro_batches");
  facts["job.runs_pipeline_once"] = !is_ragged && all.value_or(*passes) == *passes;
}

void derive_ranks(Facts& facts) {
  const auto visible = count_of(facts, "job.visible_gpus");
  if (!visible) return;
  if (!facts.contains("job.world_size")) facts.emplace("cluster.gpus_per_node", *visible);
  facts["job.has_spare_gpus"] = *visible > count_of(facts, "job.processes").value_or(1);
}

void derive_tokens(Facts& facts) {
  const auto number = [&](const char* key) {
    const Facts value = facts.value(key, Facts());
    return value.is_number() ? value.get<double>() : 0.0;
  };
  const double samples = facts.contains("job.samples")
                             ? number("job.samples")
                             : number("job.steps") * number("workload.global_batch");
  const double tokens = samples * number("workload.seq_len");
  if (tokens >= 1 && tokens <= 1e18) facts.emplace("workload.tokens", static_cast<int64_t>(tokens));
}

void derive_sharding(Facts& facts) {
  // PyTorch's schedules turn off FSDP2's reduction of gradients, and its resharding after a
  // backward pass, until the last micro-batch (pipelining/stage.py). Only the optimizer's part
  // stays sharded.
  if (facts.contains("job.fsdp2")) {
    const bool keeps_weights =
        count_of(facts, "layout.ep") > 1 && facts.value("job.experts_reshard", Facts()) == false;
    facts.emplace("layout.zero", count_of(facts, "layout.pp") > 1 ? 1 : keeps_weights ? 2 : 3);
  }
  if (count_of(facts, "layout.hsdp.shard") == 1) {
    facts.erase("layout.hsdp.shard");
    facts.erase("layout.hsdp.replicate");
    facts.erase("layout.shard_encoders");
  }
  const std::vector<std::string> sharers{"layout.dp_shard", "layout.sp", "layout.ep"};
  if (product_of(facts, sharers) == 1) facts["layout.zero"] = 0;
}

}  // namespace meshwright::interop
