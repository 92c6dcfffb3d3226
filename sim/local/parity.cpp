#include "sim/local/parity.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "planner/mesh/sampler.h"
#include "sim/local/shards.h"
#include "sim/local/test_data.h"

namespace meshwright {
namespace {

struct Tolerance {
  float relative;
  float absolute;
  /// A bound on any element's error, whatever its own size.
  float ceiling = std::numeric_limits<float>::infinity();
};

constexpr Tolerance kOutputs{2e-4F, 2e-5F};
constexpr Tolerance kOthers{1e-4F, 1e-5F};

// A gradient far below `absolute` would pass with any value, so its error is also bounded by a
// share of its largest element. Below a share of the model's largest gradient lies only rounding.
constexpr float kShareOfLargest = 2e-4F;
constexpr float kNoiseFloor = 1e-6F;

/// Each layer adds rounding errors of its own, so those of the outputs grow as the root of the
/// depth.
Tolerance outputs_tolerance(int64_t layers) {
  constexpr float kPlainLayers = 4;
  const float growth = std::sqrt(std::max(1.0F, static_cast<float>(layers) / kPlainLayers));
  return {kOutputs.relative, kOutputs.absolute * growth};
}

float largest(std::span<const float> values) {
  float most = 0;
  for (const float value : values) most = std::max(most, std::abs(value));
  return most;
}

/// One tensor of the reference, and how the ranks' copies of it have compared.
struct Tally {
  struct Miss {
    Rank rank;
    float got, wanted, excess;
  };

  std::string name;
  std::span<const float> wanted;
  Tolerance tolerance;
  Floats assembled = Floats(wanted.size());
  std::vector<char> covered = std::vector<char>(wanted.size());
  float max_abs_diff = 0;
  float tolerance_used = 0;
  std::optional<Miss> worst;

  void compare(Rank rank, int64_t first, std::span<const float> got) {
    const auto part = wanted.subspan(first, got.size());
    for (size_t i = 0; i < got.size(); ++i) {
      const float difference = std::abs(got[i] - part[i]);
      const float error =
          std::isnan(difference) ? std::numeric_limits<float>::infinity() : difference;
      const float allowed =
          std::min(tolerance.absolute + tolerance.relative * std::abs(part[i]), tolerance.ceiling);
      max_abs_diff = std::max(max_abs_diff, error);
      if (error > tolerance_used * allowed) tolerance_used = error / allowed;
      if (error > allowed && (!worst || error - allowed > worst->excess)) {
        worst = {rank, got[i], part[i], error - allowed};
      }
    }
    std::ranges::copy(got, assembled.begin() + first);
    std::fill_n(covered.begin() + first, got.size(), 1);
  }
};

std::string gradient_name(const std::string& parameter) { return parameter + ".grad"; }

/// Calls `visit(instruction, step, rank, values)` for each probe on each rank, with a span for each
/// of the probe's inputs.
template <class Visit>
void for_each_probe(const Program& program, const Job& job, const Readings& readings, Visit visit) {
  const Role& role = program.role_of(readings.ranks.front());
  size_t next = 0;
  for (int64_t step = 0; step < checked_steps(job.workload); ++step) {
    for (Cursor cursor(role); !cursor.done(); ++cursor) {
      const Instruction instruction = *cursor;
      if (instruction.op->kind != OpKind::probe) continue;
      std::vector<std::span<const float>> values(instruction.op->inputs.size());
      for (size_t row = 0; row < readings.ranks.size(); ++row) {
        for (size_t i = 0; i < values.size(); ++i) {
          const std::span<const float> all = readings.probes.at(next + i);
          const size_t each = all.size() / readings.ranks.size();
          values[i] = all.subspan(row * each, each);
        }
        visit(instruction, step, readings.ranks[row], values);
      }
      next += values.size();
    }
  }
}

class Comparison {
 public:
  Comparison(const Program& program, const Job& job, const Reference& reference)
      : program_(program), job_(job), reference_(reference) {
    expect("outputs", reference.outputs, outputs_tolerance(job.model.backbone().layers));
    if (reference.loss) expect("loss", {&*reference.loss, 1}, kOthers);
    float floor = 0;
    for (const auto& [name, values] : reference.gradients) {
      floor = std::max(floor, kNoiseFloor * largest(values));
    }
    for (const auto& [name, values] : reference.gradients) {
      expect(gradient_name(name), values,
             {kOthers.relative, kOthers.absolute, kShareOfLargest * largest(values) + floor});
    }
    if (reference.norm) expect("grad_norm", {&*reference.norm, 1}, kOthers);
    for (const auto& [name, values] : reference.weights) expect(name, values, kOthers);
  }

  void add(const Readings& readings) {
    for_each_probe(program_, job_, readings,
                   [&](const Instruction& instruction, int64_t step, Rank rank,
                       const auto& values) { add_probe(instruction, step, rank, values.front()); });
    if (job_.runtime.compile_regions) {
      parity_.replay_exact = parity_.replay_exact.value_or(true) && readings.replay_exact;
    }
    parity_.ranks += std::ssize(readings.ranks);
  }

  Parity finish() {
    parity_.tensors = std::ssize(tallies_);
    const Tally* first = nullptr;
    for (const Tally& tally : tallies_) {
      parity_.max_abs_diff = std::max<double>(parity_.max_abs_diff, tally.max_abs_diff);
      parity_.tolerance_used =
          std::max<double>(parity_.tolerance_used.value_or(0), tally.tolerance_used);
      if (tally.worst) parity_.mismatched.push_back(tally.name);
      if (tally.worst && first == nullptr) first = &tally;
      if (std::ranges::count(tally.covered, 0) > 0) parity_.missing.push_back(tally.name);
    }
    parity_.diagnostic = diagnose(first);
    if (reference_.loss) parity_.loss = tally("loss").assembled.front();
    for (const auto& [name, values] : reference_.gradients) {
      parity_.gradients[name] = std::move(tally(gradient_name(name)).assembled);
    }
    if (job_.workload.generates()) parity_.logits = std::move(tally("outputs").assembled);
    return std::move(parity_);
  }

 private:
  void expect(const std::string& name, std::span<const float> values, Tolerance tolerance) {
    index_[name] = tallies_.size();
    tallies_.push_back({name, values, tolerance});
  }
  Tally& tally(const std::string& name) { return tallies_[index_.at(name)]; }

  void add_probe(const Instruction& instruction, int64_t step, Rank rank,
                 std::span<const float> values) {
    const Subject subject = instruction.op->get<Probe>().subject;
    if (subject == Subject::outputs) {
      add_outputs(instruction, step, rank, values);
    } else if (subject == Subject::loss) {
      tally("loss").compare(rank, 0, values);
    } else if (subject == Subject::squared_norm) {
      const float norm = std::sqrt(values.front());
      tally("grad_norm").compare(rank, 0, {&norm, 1});
    } else if (subject != Subject::routes) {
      const ShardedState& sharded_state = instruction.unit->block->sharded_state.value();
      std::vector<Tally*> tallies;
      for (const Parameter& parameter : sharded_state.bucket.parameters) {
        const std::string name =
            parameter_name(parameter, program_.role_of(rank).layer_of(*instruction.unit));
        tallies.push_back(&tally(subject == Subject::gradient ? gradient_name(name) : name));
      }
      for (const Run& run : runs_held(sharded_state, program_.mesh, rank)) {
        tallies[run.parameter]->compare(rank, run.in_parameter,
                                        values.subspan(run.in_shard, run.length));
      }
    }
  }

  void add_outputs(const Instruction& instruction, int64_t step, Rank rank,
                   std::span<const float> values) {
    const Mesh& mesh = program_.mesh;
    const Job& job = job_;
    const auto& probe = instruction.op->get<Probe>();
    const auto sizes = sizes_on(instruction.value(instruction.op->inputs[0]).shape, mesh, rank);
    const int64_t batch = sizes[1];
    const int64_t features = sizes[2];
    Tally& outputs = tally("outputs");
    const int64_t samples = job.workload.global_batch * checked_steps(job.workload);
    // Those of the reference are the last of each sample.
    const int64_t tokens =
        job.workload.generates() ? job.workload.output_len : job.workload.seq_len;
    const int64_t width = std::ssize(outputs.wanted) / samples / tokens;
    const std::vector<int64_t> positions = indices_on(probe.tokens, mesh, rank);
    const int64_t first =
        (step * job.layout.num_micro_batches + instruction.call.micro_batch) * batch;
    for (int64_t column = 0; column < batch; ++column) {
      const int64_t sample = nth_sample(job.wiring, mesh, rank, first + column);
      if (sample < 0 || sample >= samples) {
        outputs.worst = {rank, values.front(), std::nanf(""),
                         std::numeric_limits<float>::infinity()};
        continue;
      }
      for (int64_t row = 0; row < sizes[0]; ++row) {
        if (positions[row] >= job.workload.seq_len) continue;
        const int64_t token = (sample + 1) * tokens - (job.workload.seq_len - positions[row]);
        outputs.compare(rank, token * width + probe.first_feature.on(mesh, rank),
                        values.subspan((row * batch + column) * features, features));
      }
    }
  }

  [[nodiscard]] std::optional<Diagnostic> diagnose(const Tally* first) const {
    if (first != nullptr && first->worst) {
      const Tally::Miss& miss = *first->worst;
      return Diagnostic{.rule = "parity.mismatch",
                        .key = "layout",
                        .message = fmt::format(
                            "{} of {} tensors differ from a single rank's; in `{}`, rank {} has {}",
                            parity_.mismatched.size(), tallies_.size(), first->name, miss.rank,
                            std::isnan(miss.wanted) ? "a sample that is not in the batch"
                                                    : fmt::format("{:.6g} where {:.6g} is right",
                                                                  miss.got, miss.wanted)),
                        .help = "set one degree at a time to 1 to find the axis at fault",
                        .ranks = {miss.rank}};
    }
    if (parity_.replay_exact == false) {
      return Diagnostic{
          .rule = "parity.replay",
          .key = "runtime.compile_regions",
          .message = "a replayed region gives other bits than the same ops run one by one",
          .help = "turn `compile_regions` off; a kernel reads more than its inputs"};
    }
    if (parity_.missing.empty()) return std::nullopt;
    return Diagnostic{
        .rule = "parity.missing",
        .key = "layout",
        .message = fmt::format("no rank computes all of `{}` ({} tensors are incomplete)",
                               parity_.missing.front(), parity_.missing.size()),
        .help = "see that the stages and shards cover the whole model and batch"};
  }

  const Program& program_;
  const Job& job_;
  const Reference& reference_;
  std::vector<Tally> tallies_;
  std::map<std::string, size_t> index_;
  Parity parity_;
};

}  // namespace

std::vector<Choice> choices_in(const Program& program, const Job& job,
                               std::span<const Readings> readings) {
  const Experts& experts = job.model.backbone().experts;
  std::vector<Choice> choices;
  for (const Readings& each : readings) {
    for_each_probe(
        program, job, each, [&](const Instruction& instruction, int64_t, Rank, const auto& values) {
          if (instruction.op->get<Probe>().subject != Subject::routes) return;
          for (int64_t token = 0; token < std::ssize(values[0]) / experts.count; ++token) {
            choices.push_back({values[0].subspan(token * experts.count, experts.count),
                               values[1].subspan(token * experts.top_k, experts.top_k)});
          }
        });
  }
  return choices;
}

Parity compare(const Program& program, const Job& job, std::span<const Readings> readings,
               const Reference& reference) {
  Comparison comparison(program, job, reference);
  for (const Readings& each : readings) comparison.add(each);
  return comparison.finish();
}

}  // namespace meshwright
