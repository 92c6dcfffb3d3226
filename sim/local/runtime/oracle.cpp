#include "sim/local/runtime/oracle.h"

#include <algorithm>
#include <cmath>

#include "planner/nn/inventory.h"
#include "planner/nn/model_blocks.h"
#include "sim/local/kernels/kernel.h"
#include "sim/local/runtime/parallel.h"

namespace meshwright {
namespace {

/// Samples go through together up to this many tokens, and this many attention scores.
constexpr int64_t kTokensAtOnce = 1024;
constexpr int64_t kScoresAtOnce = int64_t{1} << 22;

/// Scores this close may be ordered either way after rounding. Logits this close are the same
/// token's.
constexpr float kNearTie = 1e-5F;
constexpr float kSameLogits = 1e-4F;

void append(Floats& to, const Tensor& tensor) {
  const Tensor values = tensor.detach().to(at::kFloat).contiguous();
  to.insert(to.end(), values.data_ptr<float>(), values.data_ptr<float>() + values.numel());
}

Job on_one_rank(Job job) {
  const int64_t tokens = job.workload.seq_len;
  const int64_t most = std::min(kTokensAtOnce / tokens,
                                kScoresAtOnce / tokens / tokens / job.model.backbone().heads);
  job.layout = {};
  job.wiring = {};
  for (const int64_t size : divisors(job.workload.global_batch)) {
    if (size <= most) job.layout.micro_batch_size = size;
  }
  job.layout.num_micro_batches = job.workload.global_batch / job.layout.micro_batch_size;
  return job;
}

class Oracle {
 public:
  Oracle(const Job& job, std::vector<Choice> choices)
      : job_(on_one_rank(job)),
        mesh_(job_.layout),
        blocks_(model_blocks(job_, parallel_config_of(job_.layout))),
        sequence_(sequence_of(blocks_)),
        cohort_{
            .job = job_, .mesh = mesh_, .ranks = {0}, .dataset = Dataset(job), .is_oracle = true},
        choices_(std::move(choices)) {
    for (const auto& [block, layer] : sequence_) {
      for (const Bucket& bucket : block->buckets) add_parameters(bucket, layer);
    }
    int64_t targets = 0;
    for (int64_t sample = 0; sample < job.workload.global_batch; ++sample) {
      const Draw draw = cohort_.dataset.draw_of(sample);
      for (int64_t i = 0; i < job.workload.seq_len; ++i)
        targets += cohort_.dataset.targets_at(draw, i);
    }
    label_count_ = at::full({1}, targets, at::kFloat);
  }

  /// Runs one of `shares` equal runs of the micro-batches.
  void run(int64_t share, int64_t shares) {
    const int64_t batches = job_.layout.num_micro_batches * checked_steps(job_.workload);
    for (int64_t batch = share * batches / shares; batch < (share + 1) * batches / shares;
         ++batch) {
      Tensors x;
      for (const auto& [block, layer] : sequence_) {
        if (!block->bodies[Entry::forward].empty()) x = forward(*block, layer, batch, x);
      }
      for (const Tensor& part : x) {
        part.backward();
        loss_ += part.item<double>();
      }
    }
  }

  /// `later` has run the share after those that this one has.
  void add(const Oracle& later) {
    loss_ += later.loss_;
    const Floats& outputs = later.reference_.outputs;
    reference_.outputs.insert(reference_.outputs.end(), outputs.begin(), outputs.end());
    reference_.met_near_tie = reference_.met_near_tie || later.reference_.met_near_tie;
    for (const auto& [name, weights] : parameters_) {
      if (weights.requires_grad()) weights.mutable_grad().add_(later.parameters_.at(name).grad());
    }
  }

  Reference finish() {
    if (job_.workload.trains()) {
      reference_.loss = static_cast<float>(loss_);
      update();
    }
    return std::move(reference_);
  }

 private:
  void add_parameters(const Bucket& bucket, int64_t layer) {
    for (const Parameter& parameter : bucket.parameters) {
      const std::string name = parameter_name(parameter, layer);
      const Tensor weights =
          at::empty({1, parameter.count, parameter.rows, parameter.columns}, at::kFloat)
              .squeeze_(1);
      initial_weights(parameter, name, 0,
                      {weights.data_ptr<float>(), static_cast<size_t>(weights.numel())});
      // What the loss does not depend on, such as an encoder without input, has a gradient of 0.
      if (!bucket.replication.frozen) weights.mutable_grad() = at::zeros_like(weights);
      parameters_[name] = weights.requires_grad_(!bucket.replication.frozen);
    }
  }

  /// Returns what the block gives on, or its loss if it has one.
  Tensors forward(const Block& block, int64_t layer, int64_t micro_batch, const Tensors& taken) {
    Tensors values(block.values.size());
    for (size_t id = 0; id < values.size(); ++id) {
      const Value& value = block.values[id];
      if (value.scope == Scope::linked) values[id] = linked(block, value.link, layer);
    }
    for (const Op& op : block.bodies[Entry::forward]) {
      KernelCall call{op, block, cohort_, micro_batch};
      for (const ValueId id : op.inputs) call.in.push_back(values[id]);
      if (op.kind == OpKind::give || op.kind == OpKind::minimize) return call.in;
      if (op.kind == OpKind::probe) {
        const bool is_output = op.get<Probe>().subject == Subject::outputs;
        if (is_output) append(reference_.outputs, call.in[0].transpose(1, 2));
        continue;
      }
      const Tensors outputs = op.kind == OpKind::take ? taken : reference_kernels()[op.kind](call);
      if (op.kind == OpKind::choose) settle_near_ties(call, outputs[0]);
      for (size_t i = 0; i < outputs.size(); ++i) values[op.outputs[i]] = outputs[i];
    }
    return {};
  }

  /// A token is known by its logits, wherever it was in the mesh.
  void settle_near_ties(const KernelCall& call, const Tensor& chosen) {
    const Tensor tokens = choice_margin(call).flatten().lt(kNearTie).nonzero();
    reference_.met_near_tie = reference_.met_near_tie || tokens.numel() > 0;
    const Tensor logits = call.in[0].detach().contiguous();
    for (const int64_t token : std::span(tokens.const_data_ptr<int64_t>(), tokens.numel())) {
      const std::span own(logits.const_data_ptr<float>() + token * logits.size(-1),
                          logits.size(-1));
      const auto theirs = std::ranges::find_if(choices_, [&](const Choice& choice) {
        return std::ranges::equal(own, choice.logits,
                                  [](float a, float b) { return std::abs(a - b) < kSameLogits; });
      });
      if (theirs == choices_.end()) continue;
      std::ranges::transform(theirs->experts, chosen.data_ptr<int64_t>() + token * chosen.size(-1),
                             [](float expert) { return std::lround(expert); });
    }
  }

  [[nodiscard]] Tensor linked(const Block& block, const Link& link, int64_t layer) const {
    if (link.index == kStepLink)
      return link.buffer == buffer::kLabelCount ? label_count_ : Tensor();
    const auto& parameters = block.buckets[link.index - kStepLink - 1].parameters;
    const auto parameter = std::ranges::find(parameters, link.offset, &Parameter::offset);
    return parameters_.at(parameter_name(*parameter, layer));
  }

  /// On the first step, AdamW's corrected moments are just the gradient and its square.
  void update() {
    std::erase_if(parameters_, [](const auto& entry) { return !entry.second.requires_grad(); });
    double squares = 0;
    for (const auto& [name, weights] : parameters_) {
      append(reference_.gradients[name], weights.grad());
      squares += weights.grad().to(at::kDouble).square().sum().item<double>();
    }
    double factor = 1;
    if (const auto asked = job_.workload.clip_norm) {
      const double norm = std::sqrt(squares);
      reference_.norm = static_cast<float>(norm);
      reference_.max_norm = choices_.empty() ? std::min(*asked, norm / 2) : *asked;
      factor = reference_.max_norm / (norm + kClipEpsilon);
    }
    const Optimizer adamw;
    for (const auto& [name, weights] : parameters_) {
      const Tensor gradient = weights.grad() * factor;
      append(reference_.weights[name], weights.detach() * (1 - adamw.lr * adamw.weight_decay) -
                                           adamw.lr * gradient / (gradient.abs() + adamw.eps));
    }
  }

  Job job_;
  Mesh mesh_;
  ModelBlocks blocks_;
  std::vector<BlockInstance> sequence_;
  Cohort cohort_;
  std::vector<Choice> choices_;
  std::map<std::string, Tensor> parameters_;
  Tensor label_count_;
  double loss_ = 0;
  Reference reference_;
};

/// Each share has its own copy of the weights, so only a small model is shared out. The shares do
/// not depend on `threads`, and so neither does the order of any sum.
Reference run_in_shares(const Job& job, const std::vector<Choice>& choices, size_t threads) {
  constexpr int64_t kMostShares = 8;
  constexpr int64_t kMostParameters = 1 << 21;
  const int64_t shares = count_parameters(job.model) > kMostParameters
                             ? 1
                             : std::min(kMostShares, on_one_rank(job).layout.num_micro_batches);
  std::vector<std::unique_ptr<Oracle>> oracles(shares);
  for_each_index(shares, threads, [&](size_t share) {
    oracles[share] = std::make_unique<Oracle>(job, choices);
    oracles[share]->run(static_cast<int64_t>(share), shares);
  });
  for (const auto& later : std::span(oracles).subspan(1)) oracles.front()->add(*later);
  return oracles.front()->finish();
}

}  // namespace

Reference run_oracle(const Job& job, size_t threads) { return run_in_shares(job, {}, threads); }

Parity judge(const Program& program, const Job& job, std::span<const Readings> readings,
             const Reference& reference) {
  Parity parity = compare(program, job, readings, reference);
  if (parity.ok() || !reference.met_near_tie) return parity;
  Job clipped = job;
  if (reference.norm)
    clipped.workload.clip_norm = reference.max_norm;  // What the ranks clipped to.
  return compare(program, job, readings,
                 run_in_shares(clipped, choices_in(program, job, readings), 1));
}

}  // namespace meshwright
