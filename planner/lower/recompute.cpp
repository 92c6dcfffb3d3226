#include "planner/lower/recompute.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "planner/lower/runtime_passes.h"

namespace meshwright {
namespace {

/// The forward ops from `first` to before `end`, as a stack wraps them in one checkpoint.
struct Checkpoint {
  size_t first;
  size_t end;
};

/// What is to be done with a forward body.
struct Redoing {
  std::vector<bool> again;  ///< By op.
  /// What leaves one of these is saved, like any input of the op that takes it.
  std::vector<Checkpoint> checkpoints;
  ValueIds held;  ///< Saved until the backward pass, whether it reads them or not.
};

bool is_matrix_product(const Op& op) {
  return op.kind == OpKind::linear || op.kind == OpKind::grouped_linear;
}

/// PyTorch's selective checkpointing with the policy of torchtitan 0.2 and of NeMo Automodel
/// (components/distributed/activation_checkpointing.py). It saves the first matrix product and then
/// every second one, attention, the choice of experts, and what is costly to send or to read again.
void choose_per_op(const Body& forward, const Runtime& runtime, Redoing& redoing) {
  using enum OpKind;
  int products = 0;
  for (size_t i = 0; i < forward.size(); ++i) {
    const Op& op = forward[i];
    bool saves = op.kind == attention || op.kind == choose || op.kind == to_host ||
                 op.kind == reduce_scatter || op.kind == all_to_all || op.kind == exchange_rows;
    if (is_matrix_product(op)) saves = products++ % 2 == 0;
    redoing.again[i] = !saves && op.kind != take;
    // torch.compile drops what the backward pass does not read.
    if (saves && !runtime.compile)
      redoing.held.insert(redoing.held.end(), op.outputs.begin(), op.outputs.end());
  }
}

/// What is large to keep and cheap to make: standard attention's scores or, where there are none,
/// the norms and activations.
bool is_cheap_for_its_size(const Op& op, const Runtime& runtime) {
  using enum OpKind;
  if (runtime.attention == AttentionKernel::standard) return op.kind == attention;
  return op.kind == norm || op.kind == swiglu || op.kind == activate || op.kind == convolve ||
         op.kind == norm_and_gate || op.kind == gate_and_norm;
}

/// By op. Latent attention starts with a plain linear, which holds no norm.
std::vector<RecomputeModules> modules_of_ops(const Body& forward, bool fused_norms) {
  using enum RecomputeModule;
  const bool is_latent =
      std::ranges::any_of(forward, [](const Op& op) { return op.modules[mla_up]; });
  std::vector<RecomputeModules> modules;
  modules.reserve(forward.size());
  for (const Op& op : forward) {
    const bool takes_norm =
        fused_norms && (op.modules[mlp] || (op.modules[attention] && !is_latent));
    if (takes_norm && !modules.empty() && modules.back()[norms]) modules.back() = op.modules;
    modules.push_back(op.modules);
  }
  return modules;
}

/// Megatron Core checkpoints attention and MLPs (`tensor_parallel.checkpoint`), which keeps their
/// results. Of the other modules it drops the results too (`CheckpointWithoutOutput`).
void choose_modules(const Body& forward, const Recomputation& what, Redoing& redoing) {
  using enum RecomputeModule;
  const std::vector<RecomputeModules> modules = modules_of_ops(forward, what.fused_norms);
  std::optional<RecomputeModule> open;
  for (size_t i = 0; i < forward.size(); ++i) {
    const auto is_in = [&](RecomputeModule each) { return what.modules[each] && modules[i][each]; };
    redoing.again[i] = std::ranges::any_of(every<RecomputeModule>(), is_in);
    std::optional<RecomputeModule> outermost;
    for (const RecomputeModule each : {core_attention, attention, mlp, moe}) {
      if (is_in(each)) outermost = each;
    }
    if (outermost && outermost != open) redoing.checkpoints.push_back({i, i});
    if (outermost) ++redoing.checkpoints.back().end;
    open = outermost;
  }
}

Redoing redoing_of(const Body& forward, const Recomputation& what, const Runtime& runtime) {
  Redoing redoing{std::vector<bool>(forward.size())};
  if (what.mode == Recompute::per_op) choose_per_op(forward, runtime, redoing);
  if (what.mode == Recompute::modules) choose_modules(forward, what, redoing);
  for (size_t i = 0; i < forward.size(); ++i) {
    const Op& op = forward[i];
    const bool regathers = runtime.regather_tp && op.kind == OpKind::all_gather &&
                           group_of(op) == Group::tp && !op.get<Collective>().used_alike;
    // mamba_ssm saves the input of its convolution, and not the result (checkpoint_lvl 1).
    const bool convolves_again = op.kind == OpKind::convolve &&
                                 std::ranges::count(forward, OpKind::selective_scan, &Op::kind) > 0;
    if (regathers || convolves_again || (what.mode == Recompute::full && op.kind != OpKind::take) ||
        (what.mode == Recompute::selective && is_cheap_for_its_size(op, runtime)) ||
        (runtime.compile && is_redone_when_compiled(forward, i))) {
      redoing.again[i] = true;
    }
  }
  return redoing;
}

class Rewriter {
 public:
  Rewriter(Block& block, const Redoing& redoing)
      : block_(block),
        forward_(block.bodies[Entry::forward]),
        producers_(block.values.size()),
        copies_(block.values.size()),
        is_redone_(forward_.size()) {
    for (size_t i = 0; i < forward_.size(); ++i) {
      if (!redoing.again[i]) continue;
      for (const ValueId id : forward_[i].outputs) producers_[id] = i;
    }
    for (const auto [first, end] : redoing.checkpoints) {
      for (size_t later = end; later < forward_.size(); ++later) {
        for (const ValueId id : forward_[later].inputs) {
          if (producers_[id] >= first && producers_[id] < end) producers_[id].reset();
        }
      }
    }
  }

  /// If one op of any of `wholes` runs again, all of its ops do.
  void rewrite(std::vector<Checkpoint> wholes, bool redoes_all_first) {
    wholes_ = std::move(wholes);
    Body backward = std::exchange(block_.bodies[Entry::backward], {});
    block_.bodies[Entry::backward].reserve(forward_.size() + backward.size());
    for (size_t i = 0; redoes_all_first && i < forward_.size(); ++i) {
      if (forward_[i].kind != OpKind::take) redo(i);
    }
    for (Op& op : backward) emit(std::move(op));
  }

 private:
  ValueId copy_of(ValueId value) {
    const std::optional<size_t> producer = producers_[value];
    if (!producer) return value;
    const auto whole = std::ranges::find_if(wholes_, [&](const Checkpoint& each) {
      return each.first <= *producer && *producer < each.end;
    });
    if (whole != wholes_.end()) {
      const auto [first, end] = *whole;
      wholes_.erase(whole);
      for (size_t i = first; i < end; ++i) redo(i);
    }
    redo(*producer);
    return copies_[value];
  }

  void redo(size_t index) {
    if (is_redone_[index] || forward_[index].outputs.empty()) return;
    is_redone_[index] = true;
    Op again = forward_[index];
    for (ValueId& id : again.outputs) {
      const ValueId copy = block_.add(block_.values[id]);
      copies_[std::exchange(id, copy)] = copy;
    }
    emit(std::move(again));
  }

  void emit(Op op) {
    for (ValueId& input : op.inputs) input = copy_of(input);
    block_.bodies[Entry::backward].push_back(std::move(op));
  }

  Block& block_;
  const Body& forward_;
  std::vector<std::optional<size_t>> producers_;  ///< By value, if it is to be computed again.
  std::vector<ValueId> copies_;
  std::vector<bool> is_redone_;  ///< By op.
  std::vector<Checkpoint> wholes_;
};

/// Frees those of `values` that the backward body does not read, just after it takes its gradients.
void hold_until_backward(ValueIds values, Body& backward) {
  for (const Op& op : backward) {
    for (const ValueId id : op.inputs) {
      if (const auto found = std::ranges::find(values, id); found != values.end()) {
        values.erase(found);
      }
    }
  }
  if (!values.empty()) backward.insert(backward.begin() + 1, {OpKind::release, std::move(values)});
}

}  // namespace

void recompute(Block& block, const Recomputation& what, const Runtime& runtime) {
  if (block.bodies[Entry::backward].empty()) return;
  const Redoing redoing = redoing_of(block.bodies[Entry::forward], what, runtime);
  if (std::ranges::count(redoing.again, true) == 0) return;
  const bool whole = runtime.recompute_whole_layer;
  Rewriter(block, redoing)
      .rewrite(whole ? redoing.checkpoints : std::vector<Checkpoint>{},
               whole && what.mode == Recompute::full);
  hold_until_backward(redoing.held, block.bodies[Entry::backward]);
}

}  // namespace meshwright
