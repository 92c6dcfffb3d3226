#include "sim/local/runtime/simulate.h"

#include <algorithm>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "planner/lower/lower.h"
#include "sim/rules/rules.h"
#include "tests/planner/fixtures.h"
#include "tests/planner/random_plan.h"
#include "tests/sim/damage.h"

namespace meshwright {
namespace {

using Catch::Matchers::ContainsSubstring;

/// The tensors that are wrong in a program that no static rule objects to.
Strings mismatches_of(const Program& program, const Job& job) {
  REQUIRE(verify(program).empty());
  const Parity parity = simulate(program, job).parity;
  REQUIRE(parity.diagnostic.value_or(Diagnostic{}).rule == "parity.mismatch");
  return parity.mismatched;
}

int64_t count_ending(const Strings& names, std::string_view end) {
  return std::ranges::count_if(names, [&](const std::string& name) { return name.ends_with(end); });
}

/// Nine in each of the tiny model's layers, the embedding, the last norm and the head.
constexpr int64_t kWeights = 4 * 9 + 3;

TEST_CASE("random valid layouts equal the oracle") {
  const auto seed = GENERATE(range(0, 360));
  const std::string plan = random_plan(seed);
  CAPTURE(seed, plan);
  const Job job = job_from(plan);
  const Parity parity = simulate(lower(job), job).parity;
  INFO(parity.diagnostic.value_or(Diagnostic{}).message);
  CHECK(parity.ok());
  CHECK(parity.ranks == job.layout.world_size());
}

TEST_CASE("MAGI-2 splits its tokens unevenly under `pad` too") {
  const Job job = job_from(
      "model: magi2-tiny\nworkload: {kind: denoise, latent: [2, 1, 3], global_batch: 1, dtype: "
      "fp32}"
      "\nlayout: {ring: 2, ulysses: 2, sp_mode: pad}");
  CHECK(simulate(lower(job), job).parity.ok());
}

TEST_CASE("a simulation repeats bit for bit") {
  const Job job = tiny_job("pp: 2, dp_shard: 2, tp: 2");
  const Program program = lower(job);
  CHECK(simulate(program, job).parity.gradients == simulate(program, job).parity.gradients);
}

TEST_CASE("a dropped dp reduction spoils every gradient, and nothing before them") {
  const Job job = tiny_job("dp: 2");
  Program program = lower(job);
  drop_ops(program.roles[0], Entry::reduce, OpKind::all_reduce);
  const Strings wrong = mismatches_of(program, job);
  CHECK(count_ending(wrong, ".grad") == kWeights);
  CHECK(count_ending(wrong, "outputs") + count_ending(wrong, "loss") == 0);
}

TEST_CASE("a dropped tp reduction spoils just the weights that tp replicates") {
  const Job job = tiny_job("tp: 2");
  Program program = lower(job);
  drop_ops(program.roles[0], Entry::settle, OpKind::all_reduce);
  const Strings wrong = mismatches_of(program, job);
  CHECK(count_ending(wrong, "norm.weight.grad") == 4 * 2 + 1);
  CHECK(count_ending(wrong, ".grad") == 4 * 2 + 1);
}

TEST_CASE("a tied embedding that misses the other stage's gradient is caught") {
  const Job job = tiny_job("pp: 2", "tied_embeddings: true");
  Program program = lower(job);
  drop_ops(program.roles[1], Entry::settle, OpKind::accumulate);
  CHECK(mismatches_of(program, job) ==
        Strings{"model.embed_tokens.weight.grad", "model.embed_tokens.weight"});
}

TEST_CASE("a wrong group of the right size is caught") {
  const Job job = tiny_job("dp: 2, tp: 2");
  Program program = lower(job);
  const auto regroup = [](Group group) {
    return [group](Op& op, Block&) { std::get<Collective>(op.attributes).group = group; };
  };
  SECTION("for gradients") {
    edit_ops(program.roles[0], Entry::reduce, OpKind::all_reduce, regroup(Group::tp));
    CHECK(count_ending(mismatches_of(program, job), ".grad") == kWeights);
  }
  SECTION("for activations") {
    edit_ops(program.roles[0], Entry::forward, OpKind::reduce_scatter, regroup(Group::dp));
    CHECK(mismatches_of(program, job).front() == "outputs");
  }
}

TEST_CASE("a wrong scale is caught, down to a part in a thousand") {
  const double scale = GENERATE(0.5, 1.001);
  CAPTURE(scale);
  const Job job = tiny_job("dp: 2");
  Program program = lower(job);
  // This is the gradient of the loss with respect to itself.
  edit_ops(program.roles[0], Entry::backward, OpKind::fill,
           [&](Op& op, Block&) { op.attributes = Scalar{scale}; });
  CHECK(count_ending(mismatches_of(program, job), ".grad") == kWeights);
}

TEST_CASE("a mean over each rank's own labels is caught") {
  const Job job = tiny_job("dp: 2", "", "masked_labels: true");
  Program program = lower(job);
  drop_ops(program.roles[0], Entry::begin, OpKind::all_reduce);
  CHECK(mismatches_of(program, job).front() == "loss");
}

TEST_CASE("a norm that counts each copy of a replicated weight is caught") {
  const Job job = tiny_job("tp: 2", "", "clip_norm: 1");
  Program program = lower(job);
  edit_ops(program.roles[0], Entry::settle, OpKind::sum_squares,
           [](Op& op, Block&) { op.attributes = Scalar{1}; });
  CHECK(mismatches_of(program, job).front() == "grad_norm");
}

TEST_CASE("dropped clipping is caught, however high the plan's threshold") {
  const Job job = tiny_job("", "", "clip_norm: 1000");
  Program program = lower(job);
  drop_ops(program.roles[0], Entry::update, OpKind::clip);
  const Strings wrong = mismatches_of(program, job);
  CHECK(count_ending(wrong, ".weight") == std::ssize(wrong));
}

TEST_CASE("a program is held to the lifetimes that were costed") {
  const Job job = tiny_job("tp: 2");
  Program program = lower(job);
  SECTION("a use before the wait") {
    drop_ops(program.roles[0], Entry::forward, OpKind::wait);
    CHECK_THROWS_WITH(simulate(program, job), ContainsSubstring("not there"));
  }
  SECTION("a leak") {
    drop_ops(program.roles[0], Entry::backward, OpKind::release);
    CHECK_THROWS_WITH(simulate(program, job), ContainsSubstring("never released"));
  }
}

}  // namespace
}  // namespace meshwright
