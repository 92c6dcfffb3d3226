#include "sim/local/twin.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <nlohmann/json.hpp>

#include "planner/base/presets.h"
#include "planner/models/family.h"
#include "planner/plan/divisibility.h"
#include "tests/planner/fixtures.h"
#include "tests/planner/random_plan.h"

namespace meshwright {
namespace {

using Counts = std::vector<int64_t>;

TEST_CASE("a twin keeps the mesh and what is awkward, and cuts the sizes") {
  const Job job = job_from(R"(
    model: {from: llama3-405b, vocab: 128259, tied_embeddings: true}
    workload: {seq_len: 8192, global_batch: 256, masked_labels: true, clip_norm: 1}
    layout: {pp: 4, dp: 2, ulysses: 2, tp: 16, zero: 2, order: [dp, tp, sp, pp], schedule: gpipe})");
  const Job twin = twin_of(job);

  CHECK(twin.layout.degrees == job.layout.degrees);
  CHECK(twin.layout.order == job.layout.order);
  CHECK(twin.layout.zero == 2);
  CHECK(twin.layout.schedule == Schedule::gpipe);
  CHECK(twin.model.backbone().heads == 128);
  CHECK(twin.model.backbone().kv_heads == 8);
  CHECK(twin.model.backbone().vocab() % 16 == 3);
  CHECK(twin.model.backbone().text().tied_embeddings);
  CHECK(twin.workload.masked_labels);
  CHECK(twin.workload.clip_norm == 1);

  CHECK(job.layout.stage_layers == Counts{31, 32, 32, 31});
  CHECK(twin.layout.stage_layers == Counts{1, 2, 2, 1});
  CHECK(twin.layout.num_micro_batches == 5);
  CHECK(twin.model.backbone().hidden == 16);
  CHECK(parity_bytes(in_fp32(twin)) < kSimulationBytes);
}

TEST_CASE("a twin keeps an empty stage, and two layers of a lone one") {
  CHECK(twin_of(llama_8b_job("pp: 3, stage_layers: [0, 16, 16]")).layout.stage_layers ==
        Counts{0, 1, 1});
  CHECK(twin_of(llama_8b_job("")).layout.stage_layers == Counts{2});
}

TEST_CASE("a twin keeps each kind of layer, and experts for every rank and group") {
  Job job = job_from(R"(
    model: deepseek-v3
    workload: {seq_len: 4096, global_batch: 64}
    layout: {pp: 2, dp: 32, stage_layers: [30, 31]})");
  job.layout.ep = 32;
  const Model model = twin_of(job).model;
  CHECK(model.backbone().layers == 4);
  CHECK(model.backbone().dense_layers == Counts{0});
  CHECK(model.backbone().experts.count == 64);
  CHECK(model.backbone().experts.top_groups < model.backbone().experts.groups);
  CHECK(model_keys(model)["latent_attention"]["value_dim"].get<int64_t>() <
        model.backbone().head_dim);
}

TEST_CASE("a twin keeps the rounds of an interleaved schedule") {
  Job job = llama_8b_job("pp: 4");
  job.layout.schedule = Schedule::interleaved;
  CHECK(twin_of(job).layout.num_micro_batches == 8);
  job.layout.num_micro_batches = 63;
  CHECK(twin_of(job).layout.num_micro_batches == 7);
  job.layout.schedule = Schedule::listed;
  CHECK(twin_of(job).layout.num_micro_batches == 63);
}

TEST_CASE("a twin's tokens are padded or uneven where the job's are") {
  const std::string model = GENERATE("wan2.1-14b", "llama3-8b");
  Job job = job_from("model: " + model + "\nworkload: {seq_len: 56700, global_batch: 1}");
  job.layout.degrees[Axis::ulysses] = 8;
  job.layout.sp_mode = SpMode::uaa;
  CHECK(twin_of(job).workload.seq_len == 16 + job.workload.seq_len % 8);
  job.layout.sp_mode = SpMode::pad;
  CHECK(twin_of(job).workload.seq_len == 15);
}

TEST_CASE("Wan's twin is as wide as its heads, until the mesh makes that too large") {
  Job job = job_from("model: wan2.1-14b\nworkload: {seq_len: 75600, global_batch: 1}");
  job.layout.degrees[Axis::ulysses] = 8;
  CHECK(twin_of(job).model.backbone().hidden == 320);
  job.layout.degrees[Axis::dp_shard] = 128;
  CHECK(parity_bytes(in_fp32(twin_of(job))) < kSimulationBytes);
}

TEST_CASE("the twin of every preset is a model that a plan could give") {
  for (const Preset& preset : model_presets()) {
    CAPTURE(preset.name);
    const Job twin = twin_of(job_from("model: " + std::string(preset.name) +
                                      "\nworkload: {seq_len: 2048, global_batch: 1}"));
    CHECK(model_keys(parse_plan("model: " + model_keys(twin.model).dump()).model.value()) ==
          model_keys(twin.model));
    CHECK(twin.workload.seq_len <= 8);
  }
}

TEST_CASE("the twin of a random job still divides") {
  const auto seed = GENERATE(range(0, 100));
  const std::string plan = random_plan(seed);
  CAPTURE(seed, plan);
  Job job = job_from(plan);
  job.model = with_backbone(job.model, [](Architecture& part) {
    part.ffn *= 100;
    if (!part.is_diffusion()) part.text().vocab *= 101;
  });
  job.workload.seq_len *= 100;

  const Job twin = twin_of(job);
  Diagnostics faults;
  check_model_divides(twin.model, twin.layout, faults);
  check_tokens_divide(twin.model, twin.workload, twin.layout, faults);
  CHECK(rules_of(faults) == Strings{});
  CHECK(twin.model.backbone().vocab() % job.layout.tp() ==
        job.model.backbone().vocab() % job.layout.tp());
}

TEST_CASE("a job is small under 5 million parameters and up to 256 tokens") {
  CHECK(is_small(tiny_job("", "", "seq_len: 256")));
  CHECK_FALSE(is_small(tiny_job("", "", "seq_len: 257")));
  CHECK(is_small(tiny_job("", "vocab: 150000")));
  CHECK_FALSE(is_small(tiny_job("", "vocab: 160000")));
}

}  // namespace
}  // namespace meshwright
