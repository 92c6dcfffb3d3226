#include "planner/lower/generation.h"

#include <string>
#include <tuple>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <fmt/format.h>

#include "planner/ir/text.h"
#include "planner/lower/lower.h"
#include "sim/local/runtime/simulate.h"
#include "sim/rules/rules.h"
#include "tests/planner/fixtures.h"
#include "tests/sim/damage.h"

namespace meshwright {
namespace {

constexpr auto kPlainCache = "";
constexpr auto kWindowedCache = "sliding_window: 3";
constexpr auto kLatentCache =
    "kv_heads: 4, head_dim: 6, latent_attention: {q_rank: 12, kv_rank: 8, rope_dim: 4, value_dim: "
    "4}";
constexpr auto kServedExperts = "experts: 4, top_k: 2, expert_ffn: 12, shared_experts: 1";

Job served_job(std::string_view layout, std::string_view model, int64_t prompt = 7) {
  return tiny_job(
      layout, model,
      fmt::format("kind: generate, seq_len: {}, output_len: 6, global_batch: 5", prompt));
}

Parity parity_of_served(const Program& program, const Job& job) {
  REQUIRE(verify(program).empty());
  return simulate(program, job).parity;
}

TEST_CASE("decoding from the cache on all ranks equals one rank's whole pass") {
  const auto [layout, model] = GENERATE(table<std::string, std::string>({
      {"", kPlainCache},
      {"tp: 4", "vocab: 35, tied_embeddings: true"},
      {"pp: 3, dp: 2", "tied_embeddings: true"},
      {"pp: 2, tp: 2, num_micro_batches: 3", kWindowedCache},
      {"pp: 2, tp: 2", "family: gpt, kv_heads: 4"},
      {"tp: 2", kLatentCache},
      {"tp: 2", kServedExperts},
      {"tp: 4, ep: 2, etp: 1", kServedExperts},
      {"dp: 4, ep: 2", kServedExperts},
      {"pp: 2, dp: 2, tp: 2, ep: 2, etp: 2", kServedExperts},
  }));
  CAPTURE(layout, model);
  const Job job = served_job(layout, model);
  const Parity parity = parity_of_served(lower(job), job);
  INFO(parity.diagnostic.value_or(Diagnostic{}).message);
  CHECK(parity.ok());
  CHECK(parity.ranks == job.layout.world_size());
}

TEST_CASE("a window may fill up in the prefill, in decoding, or never") {
  const int64_t prompt = GENERATE(1, 2, 3, 4, 9);
  const int64_t window = GENERATE(1, 4, 64);
  CAPTURE(prompt, window);
  const Job job = served_job("", fmt::format("sliding_window: {}", window), prompt);
  CHECK(parity_of_served(lower(job), job).ok());
}

TEST_CASE("a fault in the cache is caught") {
  const std::string model = GENERATE(kPlainCache, kWindowedCache, kLatentCache);
  CAPTURE(model);
  const Job job = served_job("pp: 2, tp: 2", model);
  Program program = lower(job);
  Role& last = program.roles.back();
  const auto at_position = [&](int64_t position, const std::function<void(Op&)>& edit) {
    edit_ops(last, Entry::forward, OpKind::store, [&](Op& op, Block&) {
      if (op.get<Count>().value == position) edit(op);
    });
  };

  SECTION("a decoded token is stored one slot early") {
    at_position(8, [](Op& op) { op.attributes = Count{7}; });
  }
  SECTION("the prompt is stored one slot late") {
    at_position(0, [](Op& op) { op.attributes = Count{1}; });
  }
  SECTION("the write of one step is lost") {
    edit_blocks_with(last, Entry::forward, OpKind::store, [](Block& block) {
      std::erase_if(block.bodies[Entry::forward], [](const Op& op) {
        return op.kind == OpKind::store && op.get<Count>().value == 8;
      });
    });
  }
  SECTION("attention misses one slot") {
    edit_ops(last, Entry::forward, OpKind::attention, [](Op& op, Block&) {
      auto& attention = std::get<Attention>(op.attributes);
      if (attention.paged) attention.keys = attention.keys - 1;
    });
  }
  SECTION("a decoded token is rotated as the first of its sequence") {
    edit_ops(last, Entry::forward, OpKind::rotate,
             [](Op& op, Block&) { std::get<Rotary>(op.attributes).tokens.front().offset = 0; });
  }
  CHECK(parity_of_served(program, job).mismatched == Strings{"outputs"});
}

TEST_CASE("a served program is the same after its text is read back") {
  const Job job =
      served_job("pp: 2, tp: 2, ep: 2", fmt::format("{}, {}", kLatentCache, kServedExperts));
  const std::string text = print_program(lower(job));
  const Program read = parse_program(text);
  CHECK(print_program(read) == text);
  CHECK(parity_of_served(read, job).ok());
}

}  // namespace
}  // namespace meshwright
