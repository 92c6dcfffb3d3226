#include "planner/search/search.h"

#include <algorithm>
#include <array>
#include <set>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <fmt/format.h>

#include "planner/plan/framework_rules.h"
#include "planner/plan/resolve.h"
#include "planner/plan/write_plan.h"
#include "planner/search/candidates.h"
#include "planner/search/fits.h"
#include "planner/search/memory_bound.h"
#include "planner/search/sweep.h"
#include "tests/planner/dice.h"
#include "tests/planner/fixtures.h"
#include "tests/planner/random_plan.h"

namespace meshwright {
namespace {

Plan plan_of(std::string_view cluster, std::string_view layout = "", std::string_view more = "") {
  return parse_plan(fmt::format(
      "model: {{from: llama3-8b, layers: 4}}\nworkload: {{seq_len: 4096, global_batch: 8}}\n"
      "cluster: {{{}}}\nlayout: {{{}}}\n{}",
      cluster, layout, more));
}

bool same_layouts(const std::vector<RankedLayout>& one, const std::vector<RankedLayout>& other) {
  return std::ranges::equal(one, other, {}, &RankedLayout::layout, &RankedLayout::layout);
}

Plan diverse_plan(int which) {
  switch (which) {
    case 0: return plan_of("gpu: h100, gpus: 4");
    case 1: return plan_of("gpu: {from: h100, memory: 14GiB}, gpus: 4");
    case 2: return plan_of("gpu: l40s, nodes: 3, gpus_per_node: 2, network: 25Gb/s");
    case 3:
      return parse_plan(
          "{model: {from: mixtral-8x7b, layers: 4}, workload: {seq_len: 1024, global_batch: 32},"
          " cluster: {gpu: h100, nodes: 2, gpus_per_node: 2}, framework: megatron}");
    case 5:  // The winner recomputes a share of the layers.
      return plan_of("gpu: {from: h100, memory: 40GiB}, gpus: 2",
                     "tp: 1, sp: 1, micro_batch_size: 4", "framework: megatron");
    default:
      return parse_plan(
          "{model: wan2.1-14b, cluster: {gpu: l4, gpus: 4},"
          " workload: {kind: denoise, guidance: true, latent: [5, 30, 26], global_batch: 2}}");
  }
}

TEST_CASE("pruning changes neither the ranking nor the front") {
  const Plan plan = diverse_plan(GENERATE(0, 1, 2, 3, 4, 5));
  CAPTURE(plan.text);
  const Ranking all = search(plan, {.top = 4, .exhaustive = true});
  const Ranking pruned = search(plan, {.top = 4});
  CHECK(all.costed == all.candidates);
  CHECK(pruned.candidates == all.candidates);
  CHECK(pruned.costed < all.costed);
  CHECK(same_layouts(pruned.layouts, all.layouts));
  CHECK(same_layouts(pruned.front, all.front));
  CHECK(search(plan, {.top = 1}).layouts.front().layout == all.layouts.front().layout);
}

TEST_CASE(
    "every candidate resolves to itself, passes its framework and lies above its lower bound") {
  const Plan plan = diverse_plan(GENERATE(2, 3, 4));
  CostModel model(recipe_of(plan), plan.cluster.value());
  const Candidates candidates = enumerate_candidates(plan, Breadth::usual);
  const SearchRules rules(plan);
  const MemoryBound bound(plan, candidates.recomputes);
  Dice dice(0);
  const auto any = [&](const auto& items) -> auto& { return items[dice.below(std::ssize(items))]; };
  for (int draw = 0; draw < 60; ++draw) {
    const MeshCandidates& mesh = any(candidates.meshes);
    Layout layout = any(any(mesh.batchings));
    const RankMapping& mapping = any(mesh.mappings);
    set_mapping(layout, mapping);
    layout.order = any(mapping.orders);
    set_recompute(layout, any(candidates.recomputes));
    if (!rules.allows(layout, RulePart::whole)) continue;

    const Plan written = parse_plan(complete_plan_text(plan, layout));
    CAPTURE(written.text);
    REQUIRE((resolve_job(written).layout == layout));
    Diagnostics broken;
    check_framework(written, layout, broken);
    CHECK(rules_of(broken) == Strings{});
    const LowerBound lower_bound = model.corrected(
        model.lower_bound(layout).of(model.layer_pass(layout), model.layer_parameter_work(layout)));
    const Cost cost = model.cost(layout);
    CHECK(lower_bound.seconds <= cost.time.step);
    CHECK(lower_bound.bytes <= cost.memory.allocated);
    if (cost.host.fits())
      CHECK(bound.least(layout, layout.micro_batch_size) <= cost.memory.allocated);
  }
}

TEST_CASE("no random layout allocates less than the bound from its counts") {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const Plan plan = parse_plan(random_plan(seed) + "cluster: {gpu: h100, gpus: 1}");
    CAPTURE(plan.text);
    Diagnostics none;
    const Layout layout = resolve_layout(plan.layout, plan.model, plan.workload, none).value();
    Cluster cluster = plan.cluster.value();
    cluster.gpus = layout.world_size();
    const MemoryBound bound(plan, {{.mode = layout.recompute,
                                    .modules = layout.recompute_modules,
                                    .offloaded = layout.offload_activations}});
    CHECK(bound.least(layout, layout.micro_batch_size) <=
          CostModel(recipe_of(plan), cluster).cost(layout).memory.allocated);
  }
}

TEST_CASE("one cost model tells apart layouts that differ only in what they recompute") {
  const Plan plan = plan_of("gpu: h100, gpus: 4", "pp: 2, tp: 2");
  Layout layout = resolve_job(plan).layout;
  CostModel shared(recipe_of(plan), plan.cluster.value());
  std::set<double> times;
  using enum RecomputeModule;
  for (const RecomputeChoice& choice :
       std::vector<RecomputeChoice>{{},
                                    {Recompute::modules, module_set({mlp})},
                                    {Recompute::modules, module_set({attention})},
                                    {Recompute::modules, module_set({attention}), {1, 3}},
                                    {Recompute::full, {}, {1, 3}},
                                    {Recompute::full, {}, {2, 3}},
                                    {Recompute::full}}) {
    layout.stage_layers = {3, 1};
    set_recompute(layout, choice);
    const Cost alone = CostModel(recipe_of(plan), plan.cluster.value()).cost(layout);
    CHECK(shared.cost(layout).time.step == alone.time.step);
    CHECK(shared.cost(layout).memory.allocated == alone.memory.allocated);
    times.insert(alone.time.step);
  }
  CHECK(times.size() == 7);
}

TEST_CASE("a search says that nothing fits only where an exhaustive one does") {
  const std::string job =
      GENERATE("model: {from: llama3-8b, layers: 4}, workload: {seq_len: 32768, global_batch: 2}",
               "model: {from: mixtral-8x7b, layers: 2}, workload: {seq_len: 1024, global_batch: 4},"
               " framework: megatron");
  const auto capped = [&](double bytes) {
    return parse_plan(fmt::format(
        "{{{}, cluster: {{gpu: h100, gpus: 4}}, expect: {{max_memory: {:.0f}B}}}}", job, bytes));
  };
  double least = 80e9;
  for (;;) {
    const Fits fits = find_fits(capped(least - 1), Breadth::wide, Effort::certain, 1, {});
    if (fits.meshes.empty()) break;
    least = fits.smallest.value().memory.reserved;
  }
  CHECK(search(capped(least + 1)).layouts.front().cost.memory.reserved <= least + 1);
  const Plan over = capped(least - 1);
  CHECK(rules_of(failure_of([&] { search(over); })) == Strings{"memory.nothing_fits"});
  CHECK_FALSE(
      sweep(over, enumerate_candidates(over, Breadth::wide), {.exhaustive = true}).top_k.has_fit());
}

TEST_CASE("progress only rises, also while remedies are tried") {
  const Plan plan =
      plan_of(GENERATE("gpu: h100, gpus: 4", "gpu: {from: h100, memory: 6GiB}, gpus: 1"));
  std::vector<double> told;
  failure_of([&] { search(plan, {.progress = [&](double share) { told.push_back(share); }}); });
  REQUIRE_FALSE(told.empty());
  CHECK(std::ranges::is_sorted(told));
  CHECK(told.back() <= 1);
}

TEST_CASE("the answer does not depend on the number of threads") {
  const Plan plan = diverse_plan(2);
  const Ranking one = search(plan, {.threads = 1});
  const Ranking several = search(plan, {.threads = 3});
  CHECK(one.costed == several.costed);
  CHECK(same_layouts(one.layouts, several.layouts));
}

TEST_CASE("a search that is stopped returns what it has") {
  const Plan plan = diverse_plan(0);
  const std::stop_source source;
  const Ranking part =
      search(plan, {.exhaustive = true, .stop = source.get_token(), .progress = [&](double) {
                      std::stop_source(source).request_stop();
                    }});
  CHECK(part.was_stopped);
  CHECK(part.costed < part.candidates);
  CHECK_FALSE(part.layouts.empty());
}

TEST_CASE("no axis order that the search skips is faster than its winner") {
  const Plan plan = plan_of("gpu: h100, nodes: 2, gpus_per_node: 4, network: 100Gb/s",
                            "pp: 2, dp: 2, tp: 2, micro_batch_size: 1, zero: 1");
  auto [layout, best] = search(plan).layouts.front();
  CostModel model(recipe_of(plan), plan.cluster.value());
  std::array axes{Axis::pp, Axis::dp_shard, Axis::tp};
  double slowest = 0;
  do {
    set_order(layout, axes);
    CHECK(model.cost(layout).time.step >= best.time.step * (1 - 1e-9));
    slowest = std::max(slowest, model.cost(layout).time.step);
  } while (std::ranges::next_permutation(axes).found);
  CHECK(slowest > 1.1 * best.time.step);
}

TEST_CASE("each point of the front is slower and smaller than the one before") {
  const Ranking ranking = search(diverse_plan(0));
  const std::vector<RankedLayout>& front = ranking.front;
  REQUIRE(front.size() > 1);
  CHECK(front.front().layout == ranking.layouts.front().layout);
  for (size_t i = 1; i < front.size(); ++i) {
    CHECK(front[i].cost.time.step > front[i - 1].cost.time.step);
    CHECK(front[i].cost.memory.reserved < front[i - 1].cost.memory.reserved);
  }
}

TEST_CASE("the ranking is of different layouts that fit, fastest first, as explain costs them") {
  const Plan plan = plan_of("gpu: {from: h100, memory: 20GiB}");
  const std::vector<RankedLayout> ranked = search(plan, {.top = 5}).layouts;
  std::set<std::array<int64_t, 5>> families;
  double before = 0;
  for (const auto& [layout, cost] : ranked) {
    const Cost alone = explain({recipe_of(plan), layout}, plan.cluster.value()).cost;
    CHECK(layout.world_size() == 8);
    CHECK(alone.memory.fits());
    CHECK(alone.memory.allocated == cost.memory.allocated);
    CHECK(alone.time.step == cost.time.step);
    // The first is the simplest of a tie.
    if (!families.empty()) CHECK(std::exchange(before, cost.time.step) <= cost.time.step);
    families.insert({layout.pp(), layout.dp(), layout.sp(), layout.tp(), layout.zero / 3});
  }
  CHECK(families.size() == 5);
}

TEST_CASE("the search keeps what the plan fixes") {
  const Plan plan = plan_of("gpu: h100, nodes: 2",
                            "pp: 2, dp: 2, zero: 2, micro_batch_size: 2, schedule: gpipe, "
                            "stage_layers: [3, 1], order: [tp, sp, dp, pp]");
  const Ranking ranking = search(plan);
  CHECK(ranking.layouts.size() == 3);  // sp × tp is 1 × 4, 2 × 2 or 4 × 1.
  for (const auto& [layout, cost] : ranking.layouts) {
    CHECK(layout.pp() == 2);
    CHECK(layout.dp() == 2);
    CHECK(layout.zero == 2);
    CHECK(layout.micro_batch_size == 2);
    CHECK(layout.schedule == Schedule::gpipe);
    CHECK(layout.stage_layers == std::vector<int64_t>{3, 1});
    CHECK(Mesh(layout)[Group::pp].member(0, 1) == 1);
  }
}

TEST_CASE("a search without a result says why") {
  const auto rules = [](const Plan& plan) { return rules_of(failure_of([&] { search(plan); })); };
  CHECK(rules(plan_of("gpu: {from: h100, memory: 6GiB}, gpus: 1")) ==
        Strings{"memory.nothing_fits"});
  CHECK(rules(plan_of("gpu: h100", "tp: 3")) == Strings{"mesh.no_layout"});
  CHECK(rules(plan_of("gpu: h100", "pp: 8")) == Strings{"mesh.no_layout", "shape.stages"});
  CHECK(rules(plan_of("gpu: h100", "pp: 2", "framework: lightning")) ==
        Strings{"mesh.no_layout", "mesh.framework"});
  CHECK(rules(parse_plan(tiny_plan(""))) == Strings{"input.missing_key"});
}

}  // namespace
}  // namespace meshwright
