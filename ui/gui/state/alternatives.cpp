#include "ui/gui/state/alternatives.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "sim/check.h"
#include "ui/gui/state/background.h"
#include "ui/gui/state/edits.h"

namespace meshwright::gui {
namespace {

/// Narrower number formats change what is learnt, so they are not among these.
constexpr auto kSettings = std::to_array<std::pair<const char*, const char*>>({
    {"layout.recompute", "none"},
    {"layout.recompute", "selective"},
    {"layout.recompute", "per_op"},
    {"layout.recompute", "full"},
    {"layout.zero", "0"},
    {"layout.zero", "1"},
    {"layout.zero", "2"},
    {"layout.zero", "3"},
    {"layout.tp_sequence_parallel", "true"},
    {"layout.schedule", "1f1b"},
    {"layout.schedule", "interleaved"},
    {"layout.schedule", "zero_bubble"},
    {"layout.offload", "layerwise"},
    {"layout.offload_optimizer", "true"},
    {"layout.offload_activations", "true"},
    {"layout.offload_idle", "true"},
    {"layout.shard_encoders", "true"},
    {"layout.vae_tiling", "true"},
    {"runtime.fused_kernels", "true"},
    {"runtime.compile", "true"},
    {"runtime.overlap_dp", "true"},
    {"runtime.overlap_tp", "true"},
    {"runtime.overlap_ep", "true"},
    {"runtime.ep_dispatch", "deepep"},
    {"runtime.expandable_segments", "true"},
});

std::vector<std::pair<std::string, Changes>> changes_to_try(const report::Picture& picture) {
  const Keys keys = keys_of(picture.plan.text);
  const Layout& layout = picture.layout;
  std::vector<std::pair<std::string, Changes>> all;
  const auto set = [&](const std::string& key, const std::string& value) {
    Changes changes = change_key(keys, key, value);
    if (key == "layout.recompute") changes.emplace_back("layout.recompute_layers", "");
    all.emplace_back(fmt::format("{}: {}", key.substr(key.find('.') + 1), value), changes);
  };
  for (const auto& [key, value] : kSettings) set(key, value);
  const int64_t gpus = layout.world_size();
  for (const int sign : {-1, 1}) {
    const int64_t samples = layout.micro_batch_size * layout.num_micro_batches;
    set("layout.micro_batch_size",
        fmt::to_string(next_degree(layout.micro_batch_size, samples, sign)));
    set("layout.ep", fmt::to_string(next_degree(layout.ep, layout.ranks_per_stage(), sign)));
    for (const Axis axis : every<Axis>()) {
      const int64_t degree = next_degree(layout.degrees[axis], gpus, sign);
      if (degree == layout.degrees[axis]) continue;
      all.emplace_back(fmt::format("{}: {}", name_of(axis), degree),
                       change_degree(keys, layout, axis, degree, gpus));
    }
  }
  return all;
}

bool breaks_a_rule(const Plan& plan) {
  return std::ranges::any_of(check_statically(plan).diagnostics, [](const Diagnostic& found) {
    return found.severity == Severity::error && area(found) != "memory" && area(found) != "expect";
  });
}

}  // namespace

std::vector<Alternative> alternatives_of(const report::Picture& picture,
                                         const std::stop_token& stop) {
  std::vector<Alternative> alternatives;
  for (const auto& attempt : changes_to_try(picture)) {
    if (stop.stop_requested()) break;
    faults_of([&] {
      if (attempt.second.empty()) return;
      const Plan plan =
          parse_plan(with_changes(picture.plan.text, attempt.second), picture.plan.folder);
      if (breaks_a_rule(plan)) return;
      report::Picture other = report::picture_of(plan);
      if (!other.explanation) return;
      alternatives.push_back({attempt.first, plan.text, other.explanation->cost,
                              std::move(other.trees),
                              attempt.second.front().first.starts_with("runtime.")});
    });
  }
  return alternatives;
}

std::vector<Remedy> remedies_for(const std::vector<Alternative>& alternatives,
                                 const report::CostTrees& now,
                                 report::CostNode report::CostTrees::* tree,
                                 const report::CostPath& path) {
  constexpr double kLeastShare = 0.02;
  const auto size_in = [&](const report::CostTrees& trees, size_t depth) {
    const report::CostNode* node = report::node_at(trees.*tree, std::span(path).first(depth));
    return node != nullptr ? node->value : 0;
  };
  const double size = size_in(now, path.size());
  std::vector<Remedy> remedies;
  for (const Alternative& each : alternatives) {
    // A tree of another stage or part, or with less detail, may only lack the item's name.
    const size_t depth = path.size() > 1 && size_in(each.trees, 2) == 0 ? 1 : path.size();
    const double saved = std::min(size, size_in(now, depth) - size_in(each.trees, depth));
    if (saved > kLeastShare * size) remedies.push_back({&each, saved});
  }
  std::ranges::stable_sort(remedies, {}, [](const Remedy& remedy) {
    return std::pair(!remedy.alternative->cost.fits(), -remedy.saved);
  });
  return remedies;
}

}  // namespace meshwright::gui
