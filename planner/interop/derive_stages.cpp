#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/interop/facts.h"
#include "planner/interop/reading.h"

namespace meshwright::interop {
namespace {

bool has_ends(const Facts& facts) {
  return facts.contains("job.first_stage_layers") || facts.contains("job.last_stage_layers");
}

/// Megatron gives the layers of the first and the last rank, and splits the others evenly.
std::vector<int64_t> split_by_ends(const Facts& facts, int64_t layers, int64_t pp, int64_t chunks) {
  const auto first = count_of(facts, "job.first_stage_layers");
  const auto last = count_of(facts, "job.last_stage_layers");
  const int64_t middle = pp - (first ? 1 : 0) - (last ? 1 : 0);
  const int64_t rest = layers - first.value_or(0) - last.value_or(0);
  std::vector<int64_t> counts(pp * chunks, rest / std::max<int64_t>(1, middle) / chunks);
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    if (first) counts[chunk * pp] = *first / chunks;
    if (last) counts[chunk * pp + pp - 1] = *last / chunks;
  }
  return counts;
}

/// The embedding counts as `ends[0]` layers, and the head as `ends[1]`.
std::vector<int64_t> split_evenly(Spare spare, int64_t layers, int64_t stages,
                                  std::array<int64_t, 2> ends) {
  const int64_t total = layers + ends[0] + ends[1];
  std::vector<int64_t> counts(stages, total / stages);
  for (int64_t i = 0; i < total % stages; ++i) {
    ++counts[spare == Spare::before_last ? stages - 2 - i : i];
  }
  counts.front() -= ends[0];
  counts.back() -= ends[1];
  return counts;
}

void derive_virtual_stages(Reading& reading, int64_t pp, std::optional<int64_t> weight) {
  Facts& facts = reading.facts;
  const Facts schedule = facts.value("layout.schedule", Facts());
  const int64_t each = count_of(facts, "job.layers_per_stage").value_or(0);
  if (const auto listed = facts.find("layout.stage_layers"); listed != facts.end()) {
    facts.emplace("layout.virtual_stages", ceil_div(std::ssize(*listed), pp));
  } else if (each > 0 && weight) {
    const int64_t stages = ceil_div(*weight, each);
    facts.emplace("layout.virtual_stages",
                  facts.contains("job.rounds_down") ? stages / pp : ceil_div(stages, pp));
  } else if (each > 0 && (schedule.is_null() || schedule == "interleaved")) {
    reading.open.insert("layout.virtual_stages");
  } else if (schedule == "interleaved" || schedule == "zero_bubble_v" || schedule == "dualpipe_v") {
    facts.emplace("layout.virtual_stages", 2);
  }
}

/// Megatron does not start unless its flags divide the layers exactly.
void refuse_spare_layers(Reading& reading, int64_t pp, int64_t layers, int64_t weight) {
  const Facts& facts = reading.facts;
  const auto refuse = [&](const char* rule, std::string message, std::string help) {
    const auto line = reading.lines.find("layout.pp");
    reading.refusals.push_back({{.rule = rule,
                                 .message = std::move(message),
                                 .help = std::move(help),
                                 .line = line == reading.lines.end() ? 0 : line->second}});
  };
  const int64_t chunks = count_of(facts, "layout.virtual_stages").value_or(1);
  if (chunks < 1 || chunks > limits::kLayers / pp) return;
  if (pp == 1 && chunks > 1) {
    return refuse("schedule.framework", "Megatron refuses virtual stages without a pipeline",
                  "remove the flag that asks for them");
  }
  if (facts.contains("layout.stage_layers")) return;

  const int64_t each = count_of(facts, "job.layers_per_stage").value_or(0);
  const std::vector<int64_t> by_ends = split_by_ends(facts, layers, pp, chunks);
  const bool is_exact = has_ends(facts) ? std::reduce(by_ends.begin(), by_ends.end()) == layers
                        : each > 0      ? each * pp * chunks == weight
                                        : weight % (pp * chunks) == 0;
  if (is_exact) return;
  refuse("shape.framework",
         fmt::format("Megatron cannot divide {} layers among {} stages as these flags ask", layers,
                     pp * chunks),
         "change the sizes, or list each stage's layers with --pipeline-model-parallel-layout");
}

}  // namespace

void derive_stages(Spare spare_layers, Reading& reading) {
  Facts& facts = reading.facts;
  const int64_t pp = count_of(facts, "layout.pp").value_or(0);
  if (pp < 1) return;
  const auto layers = count_of(facts, "job.layers");
  const std::array ends{count_of(facts, "job.first_stage_less").value_or(0),
                        count_of(facts, "job.last_stage_less").value_or(0)};
  const int64_t weight = layers.value_or(0) + ends[0] + ends[1];
  derive_virtual_stages(reading, pp, layers ? std::optional(weight) : std::nullopt);
  // Code that only running it would resolve may list the stages.
  if (pp > 1 && reading.open.contains("layout.stage_layers")) return;
  reading.open.erase("layout.stage_layers");
  if (layers && spare_layers == Spare::refused) refuse_spare_layers(reading, pp, *layers, weight);
  if (pp == 1) {
    for (const char* key : {"layout.schedule", "layout.virtual_stages", "layout.stage_layers"}) {
      facts.erase(key);
    }
    reading.open.erase("layout.virtual_stages");
    return;
  }

  const int64_t chunks = count_of(facts, "layout.virtual_stages").value_or(1);
  if (!layers || chunks < 1 || chunks > limits::kLayers / pp) return;
  if (!has_ends(facts) && spare_layers == Spare::middle) return;
  const auto counts = has_ends(facts) ? split_by_ends(facts, *layers, pp, chunks)
                                      : split_evenly(spare_layers, *layers, pp * chunks, ends);
  if (std::ranges::adjacent_find(counts, std::not_equal_to{}) != counts.end()) {
    facts.emplace("layout.stage_layers", counts);
  }
}

void derive_offloaded_layers(Reading& reading) {
  Facts& facts = reading.facts;
  const int64_t count = count_of(facts, "job.offloaded_layers").value_or(0);
  if (count == 0) return;
  const int64_t layers = count_of(facts, "job.layers").value_or(0);
  if (layers < 1 || layers > limits::kLayers) {
    reading.open.insert("layout.offload_activations");
    return;
  }
  facts["job.offloads_every_layer"] = count >= layers;
  facts.emplace(
      "layout.offload_activations",
      count >= layers ? Facts(true) : Facts(format_layer_share(layer_share(count, layers))));
}

void derive_recompute(Reading& reading) {
  Facts& facts = reading.facts;
  const auto count = count_of(facts, "job.recomputed_layers");
  if (!count || facts.value("layout.recompute", Facts("none")) == "none") return;
  const auto layers = count_of(facts, "job.layers");
  const int64_t pp = count_of(facts, "layout.pp").value_or(0);
  const int64_t chunks = count_of(facts, "layout.virtual_stages").value_or(1);
  if (!layers || pp < 1 || chunks < 1 || chunks > limits::kLayers / pp ||
      *layers > limits::kLayers) {
    reading.open.insert("layout.recompute_layers");
    return;
  }
  int64_t largest = std::max<int64_t>(1, ceil_div(*layers, pp * chunks));
  for (const Facts& each : facts.value("layout.stage_layers", Facts::array())) {
    if (each.is_number_integer() && each <= *layers)
      largest = std::max(largest, each.get<int64_t>());
  }
  if (*count < largest) {
    facts.emplace("layout.recompute_layers", format_layer_share(layer_share(*count, largest)));
  }
}

}  // namespace meshwright::interop
