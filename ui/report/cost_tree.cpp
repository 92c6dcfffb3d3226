#include "ui/report/cost_tree.h"

#include <algorithm>
#include <functional>

#include "planner/base/limits.h"
#include "planner/cost/items.h"
#include "planner/lower/lower.h"

namespace meshwright::report {
namespace {

CostNode& child_of(CostNode& node, std::string_view name, Rgb color) {
  const auto found = std::ranges::find(node.children, name, &CostNode::name);
  if (found != node.children.end()) return *found;
  return node.children.emplace_back(CostNode{{std::string(name), 0, color}});
}

void add_below(CostNode& top, std::initializer_list<std::string_view> path, double value,
               Rgb color) {
  CostNode* node = &top;
  for (const std::string_view name : path) {
    // The first level mixes kinds, so it has the colour of the whole.
    node = &child_of(*node, name, node == &top && path.size() > 1 ? top.color : color);
    node->value += value;
  }
}

/// Scales the children to their parent, which has what measured runs corrected. What would print as
/// 0.0% of the `whole` goes.
void settle(CostNode& node, double whole) {
  std::erase_if(node.children, [](const CostNode& child) { return child.value <= 0; });
  double sum = 0;
  for (const CostNode& child : node.children) sum += child.value;
  for (CostNode& child : node.children) {
    child.value *= node.value / sum;
    settle(child, whole);
  }
  std::erase_if(node.children,
                [&](const CostNode& child) { return child.value < cli::kNilShare * whole; });
  std::ranges::stable_sort(node.children, std::greater(), &CostNode::value);
}

CostTrees tops_of(const Explanation& explanation) {
  const Cost& cost = explanation.cost;
  CostTrees trees{{{"step", cost.time.step}}, {{"reserved", cost.memory.reserved}}};
  for (const Slice& slice : time_slices(explanation)) trees.time.children.push_back({slice});
  for (const Slice& slice : slices_of(cost.memory)) trees.memory.children.push_back({slice});
  return trees;
}

CostTrees settled(CostTrees trees) {
  settle(trees.time, trees.time.value);
  settle(trees.memory, trees.memory.value);
  return trees;
}

void add_lines(CostNode& top, Use use, const std::vector<LineMemory>& lines) {
  for (const LineMemory& line : lines) {
    CostNode& own = child_of(top, short_place(line.at), top.color);
    own.value += line.by_use[use];
    add_lines(own, use, line.within);
  }
}

/// A pipeline's weights, and the activations of an encoder or a VAE at whose peak the rank is. The
/// backbone's ops are added later, if the peak is theirs.
void add_parts(CostNode& memory, const Job& job, const Explanation& explanation) {
  const Memory& peak = explanation.cost.memory;
  const std::string_view backbone = job.model.backbone().name;
  CostNode& weights = child_of(memory, name_of(Use::weights), kUseColors[Use::weights]);
  for (const PartCost& part : explanation.parts) {
    const bool is_backbone = part.name == backbone;
    const bool is_on_gpu = !job.layout.offload_idle || part.name == peak.part ||
                           (is_backbone && job.workload.trains());
    if (is_on_gpu && !(is_backbone && peak.part.empty())) {
      add_below(weights, {part.name}, part.weights, weights.color);
    }
  }
  if (peak.part.empty()) return;
  CostNode& activations = child_of(memory, name_of(Use::activations), kUseColors[Use::activations]);
  add_below(activations, {peak.part}, activations.value, activations.color);
}

void add_held(CostNode& top, Use use, const CostItem& item) {
  // Only of activations does the op that makes them say what they are.
  if (use == Use::activations) {
    add_below(top, {item.blocks, item.op}, item.held[use], top.color);
  } else if (use == Use::weights) {
    add_below(top, {item.blocks, item.op == kKeptBetweenSteps ? item.op : "working copies"},
              item.held[use], top.color);
  } else {
    add_below(top, {item.blocks}, item.held[use], top.color);
  }
}

}  // namespace

CostTrees cost_trees(const Job& job, const Cluster& cluster, const Explanation& explanation) {
  const Cost& cost = explanation.cost;
  CostTrees trees = tops_of(explanation);
  CostNode& compute = child_of(trees.time, "compute", kBlue);
  // A served step is a blend of two programs, and a very long one is not worth lowering.
  if (cost.serving ||
      job.model.backbone().layers * job.layout.num_micro_batches > limits::kDrawnPasses) {
    for (const KernelKind kind : every<KernelKind>()) {
      add_below(compute, {kKernelNames[kind]}, cost.time.kernels[kind], kKernelColors[kind]);
    }
    return settled(std::move(trees));
  }

  const Program program = lower(job);
  const auto items_of = [&](int64_t stage) {
    return cost_items(program.role_of(program.mesh[Group::pp].member(0, stage)), cluster.gpu);
  };
  std::vector<CostItem> items = items_of(cost.time.stage);
  for (const CostItem& item : items) {
    add_below(compute, {item.blocks, kKernelNames[item.kind], item.op}, item.seconds,
              kKernelColors[item.kind]);
  }
  if (cost.memory.stage != cost.time.stage) items = items_of(cost.memory.stage);
  const bool has_parts = job.model.has_costed_parts();
  if (has_parts) add_parts(trees.memory, job, explanation);
  for (const PartCost& part : explanation.parts) {
    // A step of training encodes its own batch.
    if (part.is_only_costed && job.workload.trains())
      add_below(compute, {part.name}, part.seconds, compute.color);
  }
  // The program is not running at the peak of a text encoder or a VAE.
  if (!cost.memory.part.empty()) return settled(std::move(trees));
  for (const Use use : every<Use>()) {
    CostNode& top = child_of(trees.memory, name_of(use), kUseColors[use]);
    CostNode& own = has_parts ? child_of(top, job.model.backbone().name, top.color) : top;
    for (const CostItem& item : items) {
      add_held(own, use, item);
      if (has_parts) own.value += item.held[use];
    }
  }
  return settled(std::move(trees));
}

CostTrees cost_trees(const ScriptReport& script, const Timeline& timeline) {
  CostTrees trees = tops_of(script.explanation);
  CostNode& compute = child_of(trees.time, "compute", kBlue);
  for (const OpSpan& op : timeline.stages.at(script.explanation.cost.time.stage).ops) {
    if (op.stream != name_of(Stream::compute) || op.is_stall) continue;
    CostNode& kind = child_of(compute, kKernelNames[op.kind], kKernelColors[op.kind]);
    kind.value += op.end - op.begin;
    add_below(kind, {op.name}, op.end - op.begin, kind.color);
  }
  for (const Use use : every<Use>()) {
    add_lines(child_of(trees.memory, name_of(use), kUseColors[use]), use, script.lines);
  }
  return settled(std::move(trees));
}

const CostNode* node_at(const CostNode& root, std::span<const std::string> path) {
  if (path.empty()) return &root;
  const auto found = std::ranges::find(root.children, path.front(), &CostNode::name);
  return found == root.children.end() ? nullptr : node_at(*found, path.subspan(1));
}

}  // namespace meshwright::report
