#include "planner/nn/recurrent.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "planner/nn/attention.h"
#include "planner/nn/cache.h"

namespace meshwright {
namespace {

// The means of test weights. A delta net's state keeps about 0.9 of itself for each token, so that
// a result depends on many.
constexpr double kDeltaNetALog = -2;
constexpr double kMeanTap = 0.4;

/// transformers 5.9 on a CPU hands Mamba's state from chunk to chunk rightly only if next to
/// nothing is left of it after a chunk. Test weights keep to that, so that it can repeat a step.
double mamba_a_log(int64_t chunk) { return std::log(96 / static_cast<double>(chunk)); }

/// An op whose result is like `like`. A served model keeps the op's state from pass to pass, as
/// `slots` tokens of `features`.
Node with_state(OpKind kind, std::vector<Node> inputs, Attributes attributes, Node like,
                int64_t slots, int64_t features, DType dtype) {
  Builder& builder = *like.builder;
  const Value result = like.with(kFeatureDim, like.features());
  if (!uses_cache(builder)) return builder.emit(kind, inputs, result, std::move(attributes));
  const Node state = inputs.emplace_back(cached_state(like, slots, features, dtype));
  const Node y = builder.emit(kind, inputs, result, std::move(attributes));
  store(builder.also(y, {state.shape(), dtype}), state, 0);
  return y;
}

/// What a rank scans: every token in order, for its share of the heads that `tp` has left it.
class Scanner {
 public:
  Scanner(std::string name, Node x, const RecurrentLayer& layer)
      : name_(std::move(name)),
        x_(x),
        layer_(layer),
        builder_(*x.builder),
        parallel_(builder_.parallel()),
        ulysses_(builder_) {}

  /// `heads` × `width` features, of this rank's own tokens.
  [[nodiscard]] Node project(const std::string& part, int64_t heads, int64_t width,
                             double gain = 1) const {
    return column_linear(name_ + ".in_proj_" + part, x_, heads, width, {layer_.bias, gain});
  }

  /// The same, to be scanned.
  [[nodiscard]] Node spread(const std::string& part, int64_t heads, int64_t width,
                            double gain = 1) const {
    Node y = ulysses_.to_heads(for_each_member(project(part, heads, width, gain), width));
    if (parallel_.ring == 1) return y;
    y = builder_.collective(OpKind::all_to_all, y,
                            {Group::ring, parallel_.ring, kFeatureDim, kTokenDim});
    return reordered(OpKind::select, y);
  }

  /// The same, after the convolution.
  [[nodiscard]] Node convolved(const std::string& part, int64_t heads, int64_t width,
                               double gain = 1) const {
    const std::string name = "conv1d_" + part;
    std::vector inputs{spread(part, heads, width, gain)};
    inputs.push_back(weights(name + ".weight", heads, width * layer_.conv_kernel, kMeanTap));
    if (layer_.conv_bias) inputs.push_back(weights(name + ".bias", heads, width, 0));
    const Node x = inputs[0];
    return with_state(OpKind::convolve, inputs, Function::silu, x, layer_.conv_kernel - 1,
                      x.features(), x.value().dtype);
  }

  /// `width` learned numbers for each head that this rank scans.
  [[nodiscard]] Node weights(const std::string& name, int64_t heads, int64_t width,
                             double mean) const {
    Node own = learned(name_ + "." + name, x_, heads * width, mean, /*parallel=*/true);
    own = for_each_member(own, width);
    own = share_of(own, Group::ulysses, parallel_.ulysses);
    return share_of(own, Group::ring, parallel_.ring);
  }

  /// The inputs that both scans start with. `a_log` and the values' `gain` are for test weights.
  [[nodiscard]] std::vector<Node> inputs(const std::string& queries, const std::string& keys,
                                         const std::string& values, const std::string& steps,
                                         double a_log, double gain = 1) const {
    return {convolved(queries, layer_.key_heads, layer_.key_dim),
            convolved(keys, layer_.key_heads, layer_.key_dim),
            convolved(values, layer_.heads, layer_.value_dim, gain),
            spread(steps, layer_.heads, 1),
            weights("dt_bias", layer_.heads, 1, 0),
            weights("A_log", layer_.heads, 1, a_log)};
  }

  /// Its result is for this rank's own tokens again.
  [[nodiscard]] Node scan(OpKind kind, const std::vector<Node>& inputs) const {
    const Recurrence recurrence{layer_.key_dim, layer_.chunk, layer_.least_step};
    const Node values = inputs[2];
    Node y = with_state(kind, inputs, recurrence, values, 1, layer_.key_dim * values.features(),
                        DType::fp32);
    if (parallel_.ring > 1) {
      y = builder_.collective(OpKind::all_to_all, reordered(OpKind::place, y),
                              {Group::ring, parallel_.ring, kTokenDim, kFeatureDim});
    }
    return ulysses_.to_tokens(y);
  }

  /// The gated norm of each `width` features, and the output projection.
  [[nodiscard]] Node finish(OpKind norm, Node y, Node gate, Node weights, int64_t width,
                            double gain = 1) const {
    const Part& part = builder_.part();
    y = builder_.emit(norm, {y, gate, weights}, y.with(kFeatureDim, y.features()),
                      Norm{part.norm_eps, width});
    return row_linear(name_ + ".out_proj", y, x_.features(),
                      {.bias = layer_.bias, .gain = gain * residual_gain(part)});
  }

 private:
  /// Fewer heads than members are copied.
  [[nodiscard]] Node for_each_member(Node x, int64_t width) const {
    return repeat(x, width, std::max<int64_t>(1, parallel_.sp() * width / x.features()));
  }

  [[nodiscard]] Node share_of(Node x, Group group, int64_t members) const {
    if (members == 1) return x;
    const Slice own = split_evenly(x.features(), group, members);
    return builder_.emit(OpKind::select, {x}, x.with(kFeatureDim, own.length),
                         Selection{kFeatureDim, {own}});
  }

  /// Member i of a ring has the i-th piece of the sequence and the i-th from its end. `select` puts
  /// the members' pieces in order, and `place` puts them back.
  [[nodiscard]] Node reordered(OpKind kind, Node x) const {
    const int64_t pieces = 2 * parallel_.ring;
    const int64_t length = x.shape()[kTokenDim].bound().largest() / pieces;
    Runs runs;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      runs.push_back({std::min(2 * piece, 2 * (pieces - piece) - 1) * length, length});
    }
    return builder_.emit(kind, {x}, x.with(kFeatureDim, x.features()), Selection{kTokenDim, runs});
  }

  std::string name_;
  Node x_;
  const RecurrentLayer& layer_;
  Builder& builder_;
  const ParallelConfig& parallel_;
  Ulysses ulysses_;
};

}  // namespace

Node gated_delta_net(const std::string& name, Node x, const RecurrentLayer& layer) {
  const Scanner scanner(name, x, layer);
  const Node gate = scanner.project("z", layer.heads, layer.value_dim);
  // A head returns next to nothing where a query is at right angles to the keys, and its norm would
  // magnify the rounding of that. Test values are small enough for the norm's epsilon to stop it.
  // That makes their gradients large, which the output projection in part undoes.
  const double gain = std::min(1.0, 32 * std::sqrt(x.builder->part().norm_eps));
  std::vector<Node> inputs = scanner.inputs("q", "k", "v", "a", kDeltaNetALog, gain);
  inputs.push_back(scanner.spread("b", layer.heads, 1));
  const Node y = scanner.scan(OpKind::delta_rule, inputs);
  const Node weights = learned(name + ".norm.weight", y, layer.value_dim, 1);
  return scanner.finish(OpKind::norm_and_gate, y, gate, weights, layer.value_dim, std::sqrt(gain));
}

Node mamba2(const std::string& name, Node x, const RecurrentLayer& layer) {
  const Scanner scanner(name, x, layer);
  const Node gate = scanner.project("z", layer.heads, layer.value_dim);
  std::vector<Node> inputs = scanner.inputs("C", "B", "x", "dt", mamba_a_log(layer.chunk));
  inputs.push_back(scanner.weights("D", layer.heads, 1, 1));
  const Node y = scanner.scan(OpKind::selective_scan, inputs);
  const int64_t width = layer.heads * layer.value_dim;
  const Node weights = learned(name + ".norm.weight", y, width, 1, /*parallel=*/true);
  return scanner.finish(OpKind::gate_and_norm, y, gate, weights, width / layer.key_heads);
}

}  // namespace meshwright
