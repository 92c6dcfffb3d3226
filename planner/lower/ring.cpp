#include "planner/lower/ring.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace meshwright {
namespace {

bool is_ring(const Op& op) {
  const auto* attention = std::get_if<Attention>(&op.attributes);
  return attention != nullptr && attention->ring > 1;
}

/// The two pieces of the sequence whose keys each member holds after `step` shifts.
Runs balanced_positions(int64_t ring, int64_t tokens, int64_t step) {
  const LocalInt owner(Group::ring, ring, [&](int64_t i) { return (i + ring - step) % ring; });
  const int64_t half = tokens / 2;
  return {{owner * half, half}, {(2 * ring - 1 - owner) * half, half}};
}

Attention step_of(const Attention& whole, int64_t step) {
  Attention part = whole;
  part.ring = 1;
  part.common_keys = 0;
  if (!whole.causal) {
    if (step == 0) return part;
    // Members differ in their keys where some are padding.
    const std::vector<int64_t>& keys = whole.keys.by_member();
    if (!keys.empty()) {
      part.keys = {Group::ring, whole.ring,
                   [&](int64_t i) { return keys[(i + whole.ring - step) % whole.ring]; }};
    }
    part.keys = part.keys - whole.common_keys;
    return part;
  }
  const int64_t tokens = whole.keys.largest();
  if (whole.window > 0 || whole.chunk > 0) {
    part.query_positions = balanced_positions(whole.ring, tokens, 0);
    part.key_positions = balanced_positions(whole.ring, tokens, step);
    // A query's nearest keys are on its own rank.
    const double all = whole.share * static_cast<double>(whole.ring);
    const double own = std::min(all, 0.5);
    part.share = step == 0 ? own : (all - own) / static_cast<double>(whole.ring - 1);
  }
  if (step == 0) return part;
  // Member i now has the keys of member i - step, which is earlier unless that wraps round.
  part.causal = false;
  part.keys = {Group::ring, whole.ring, [&](int64_t i) { return i >= step ? tokens / 2 : tokens; }};
  part.first_query = {Group::ring, whole.ring,
                      [&](int64_t i) { return i >= step ? 0 : tokens / 2; }};
  return part;
}

class Expander {
 public:
  Expander(Block& block, Body& body, const Op& op, ContextExchange exchange)
      : block_(block),
        body_(body),
        op_(op),
        whole_(op.get<Attention>()),
        gathers_(exchange == ContextExchange::all_gather) {}

  void forward() {
    ValueIds held = without_common({op_.inputs[1], op_.inputs[2]});
    ValueIds so_far;
    for (int64_t step = 0; step < whole_.ring; ++step) {
      const bool last = step == whole_.ring - 1;
      const Body shifts = send_for(step + 1, held);
      ValueIds inputs{op_.inputs[0], held[0], held[1]};
      if (step == 0) inputs = op_.inputs;  // With the sink, which must count once.
      const ValueIds part = like(op_.outputs);
      body_.push_back({OpKind::attention, inputs, part, step_of(whole_, step)});
      const ValueIds merged = step == 0 ? part : last ? op_.outputs : like(op_.outputs, true);
      if (step > 0)
        body_.push_back({OpKind::merge, {so_far[0], so_far[1], part[0], part[1]}, merged});
      so_far = merged;
      held = keys_of(step + 1, shifts);
    }
  }

  void backward() {
    const ValueIds& in = op_.inputs;
    const ValueIds& out = op_.outputs;
    const ValueIds own{in[2], in[3]};
    ValueIds held = without_common(own);
    ValueIds first_dkv;
    ValueId dq = 0;
    Body travelling;
    for (int64_t step = 0; step < whole_.ring; ++step) {
      const bool last = step == whole_.ring - 1;
      const Body shifts = send_for(step + 1, held);
      const ValueIds& kv = step == 0 ? own : held;
      const ValueIds part = like({out[0], kv[0], kv[1]});
      body_.push_back({OpKind::attention_grad,
                       {in[0], in[1], kv[0], kv[1], in[4], in[5]},
                       part,
                       step_of(whole_, step)});
      ValueIds dkv{part[1], part[2]};
      if (step == 0) {
        dq = part[0];
        first_dkv = dkv;
        dkv = without_common(dkv);
      } else {
        dq = add(dq, part[0], last ? out[0] : like({dq}, true)[0]);
        const ValueIds earlier = await(travelling);
        for (size_t i = 0; i < dkv.size(); ++i) dkv[i] = add(earlier[i], dkv[i], like(dkv)[i]);
      }
      held = keys_of(step + 1, shifts);
      travelling = start_shifts(
          dkv, last && whole_.common_keys == 0 ? ValueIds{out[1], out[2]} : ValueIds{});
    }
    const ValueIds home = await(travelling);
    if (whole_.common_keys == 0) return;
    for (size_t i = 0; i < home.size(); ++i) join_common(first_dkv[i], home[i], out[1 + i]);
  }

 private:
  /// Running sums are kept in fp32, so that their error does not grow with the ring.
  ValueIds like(const ValueIds& values, bool in_fp32 = false) {
    ValueIds made;
    for (const ValueId id : values) {
      made.push_back(
          block_.add({block_.values[id].shape, in_fp32 ? DType::fp32 : block_.values[id].dtype}));
    }
    return made;
  }

  /// The third input is keys or values, in the op and in its gradient.
  [[nodiscard]] Slice travelling_tokens() const {
    return {whole_.common_keys,
            block_.values[op_.inputs[2]].shape[kTokenDim].bound() - whole_.common_keys};
  }

  /// Of keys, values or their gradients, the tokens that go round.
  ValueIds without_common(const ValueIds& values) {
    if (whole_.common_keys == 0) return values;
    const Slice run = travelling_tokens();
    ValueIds rest = like(values);
    for (size_t i = 0; i < values.size(); ++i) {
      block_.values[rest[i]].shape[kTokenDim] = run.length;
      body_.push_back({OpKind::select, {values[i]}, {rest[i]}, Selection{kTokenDim, {run}}});
    }
    return rest;
  }

  /// Makes `result` of the common tokens of `first`, and then `rest`.
  void join_common(ValueId first, ValueId rest, ValueId result) {
    const Slice run = travelling_tokens();
    const ValueIds parts = like({result, result});
    const Runs padded{{0, run.offset}, {run.offset + run.length, run.length}};
    body_.push_back({OpKind::select, {first}, {parts[0]}, Selection{kTokenDim, padded}});
    body_.push_back({OpKind::place, {rest}, {parts[1]}, Selection{kTokenDim, {run}}});
    add(parts[0], parts[1], result);
  }

  ValueId add(ValueId a, ValueId b, ValueId sum) {
    body_.push_back({OpKind::add, {a, b}, {sum}});
    return sum;
  }

  /// Starts what brings the keys and values of that step. `held` are those of the one before.
  Body send_for(int64_t step, const ValueIds& held) {
    if (step == whole_.ring || (gathers_ && step > 1)) return {};
    if (!gathers_) return start_shifts(held);
    const Collective ring{Group::ring, whole_.ring};
    Body starts;
    for (const ValueId own : held) {
      Value all{result_shape(OpKind::all_gather, ring, block_.values[own].shape),
                block_.values[own].dtype};
      starts.push_back(
          {OpKind::all_gather, {own}, {block_.add(std::move(all))}, ring, {}, Stream::ring});
    }
    body_.insert(body_.end(), starts.begin(), starts.end());
    return starts;
  }

  ValueIds keys_of(int64_t step, const Body& starts) {
    if (!gathers_ || step == whole_.ring) return await(starts);
    if (step == 1) gathered_ = await(starts);
    const int64_t ring = whole_.ring;
    const int64_t length = travelling_tokens().length.largest();
    const LocalInt owner(Group::ring, ring, [&](int64_t i) { return (i + ring - step) % ring; });
    const ValueIds parts = like(gathered_);
    for (size_t i = 0; i < parts.size(); ++i) {
      block_.values[parts[i]].shape[kTokenDim] = length;
      block_.values[parts[i]].is_view = true;
      body_.push_back({OpKind::select,
                       {gathered_[i]},
                       {parts[i]},
                       Selection{kTokenDim, {{owner * length, length}}}});
    }
    return parts;
  }

  Body start_shifts(const ValueIds& values, ValueIds results = {}) {
    if (results.empty()) results = like(values);
    Body starts;
    for (size_t i = 0; i < values.size(); ++i) {
      const Collective ring{Group::ring, whole_.ring};
      starts.push_back({OpKind::shift, {values[i]}, {results[i]}, ring, {}, Stream::ring});
    }
    body_.insert(body_.end(), starts.begin(), starts.end());
    return starts;
  }

  ValueIds await(const Body& starts) {
    ValueIds results;
    for (const Op& start : starts) {
      body_.push_back(wait_for(start));
      results.push_back(start.outputs[0]);
    }
    return results;
  }

  Block& block_;
  Body& body_;
  const Op& op_;
  const Attention& whole_;
  bool gathers_;
  ValueIds gathered_;  ///< The keys and values of all members.
};

}  // namespace

void expand_rings(Block& block, ContextExchange exchange) {
  for (const Entry entry : {Entry::forward, Entry::backward}) {
    Body& body = block.bodies[entry];
    if (std::ranges::none_of(body, is_ring)) continue;
    for (Op& op : std::exchange(body, {})) {
      if (!is_ring(op)) {
        body.push_back(std::move(op));
      } else if (op.kind == OpKind::attention) {
        Expander(block, body, op, exchange).forward();
      } else {
        Expander(block, body, op, exchange).backward();
      }
    }
  }
}

}  // namespace meshwright
