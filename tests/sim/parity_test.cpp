#include "sim/local/parity.h"

#include <algorithm>
#include <limits>

#include <catch2/catch_test_macros.hpp>

#include "planner/lower/lower.h"
#include "planner/nn/inventory.h"
#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

/// Two data ranks that each saw exactly what the oracle computed. Every tensor is constant, so the
/// order of its elements does not matter here.
class Agreement {
 public:
  static constexpr float kGradient = 1e-7F;

  Agreement() {
    reference.outputs.assign(job.workload.tokens() * job.model.backbone().vocab(), 1);
    reference.loss = 1;
    for (const Parameter& parameter : parameters_of(job.model)) {
      reference.gradients[parameter.name].assign(parameter.rows * parameter.columns, kGradient);
      reference.weights[parameter.name].assign(parameter.rows * parameter.columns, 1);
    }
    for (Cursor cursor(program.roles[0]); !cursor.done(); ++cursor) {
      const Instruction instruction = *cursor;
      if (instruction.op->kind != OpKind::probe) continue;
      const Subject subject = subjects_.emplace_back(instruction.op->get<Probe>().subject);
      const double count = expected_elements(instruction.value(instruction.op->inputs[0]).shape);
      for (Readings& rank : readings) {
        rank.probes.emplace_back(static_cast<size_t>(count),
                                 subject == Subject::gradient ? kGradient : 1);
      }
    }
  }

  /// The verdict if rank 1 had read `value` for one element of the first such probe.
  [[nodiscard]] Parity with(Subject subject, float value) const {
    std::vector<Readings> changed = readings;
    changed[1].probes.at(std::ranges::find(subjects_, subject) - subjects_.begin())[0] = value;
    return compare(program, job, changed, reference);
  }

  Job job = tiny_job("dp: 2");
  Program program = lower(job);
  Reference reference;
  std::vector<Readings> readings{{.ranks = {0}}, {.ranks = {1}}};

 private:
  std::vector<Subject> subjects_;
};

TEST_CASE_METHOD(Agreement, "equal values pass") {
  const Parity parity = compare(program, job, readings, reference);
  CHECK(parity.ok());
  CHECK(parity.ranks == 2);
  // The outputs and the loss, then the gradient and the update of nine weights a layer and three.
  CHECK(parity.tensors == 2 + 2 * (4 * 9 + 3));
  CHECK(parity.max_abs_diff == 0);
}

TEST_CASE_METHOD(Agreement, "tolerances are 2e-4 for outputs and 1e-4 for the rest") {
  CHECK(with(Subject::outputs, 1.00021F).ok());
  CHECK(with(Subject::outputs, 1.00023F).mismatched == Strings{"outputs"});
  CHECK(with(Subject::loss, 1.00010F).ok());
  CHECK(with(Subject::loss, 1.00012F).mismatched == Strings{"loss"});
  CHECK(with(Subject::weights, 1.00010F).ok());
  CHECK(with(Subject::weights, 1.00012F).mismatched == Strings{"model.embed_tokens.weight"});
}

TEST_CASE_METHOD(Agreement, "a small gradient does not pass by the absolute tolerance") {
  CHECK(with(Subject::gradient, 1.0001F * kGradient).ok());
  CHECK(with(Subject::gradient, 1.001F * kGradient).mismatched ==
        Strings{"model.embed_tokens.weight.grad"});
}

TEST_CASE_METHOD(Agreement, "one wrong copy fails, and its rank is named") {
  const Parity parity = with(Subject::weights, 3);
  CHECK(parity.diagnostic.value().rule == "parity.mismatch");
  CHECK(parity.diagnostic.value().ranks == std::vector<Rank>{1});
  CHECK(parity.max_abs_diff == 2);
}

TEST_CASE_METHOD(Agreement, "a NaN fails") {
  CHECK(with(Subject::loss, std::numeric_limits<float>::quiet_NaN()).mismatched == Strings{"loss"});
}

TEST_CASE_METHOD(Agreement, "what no rank computes is missing") {
  readings.pop_back();
  const Parity parity = compare(program, job, readings, reference);
  CHECK(parity.diagnostic.value().rule == "parity.missing");
  CHECK(parity.missing == Strings{"outputs"});
  CHECK(parity.mismatched.empty());
}

}  // namespace
}  // namespace meshwright
