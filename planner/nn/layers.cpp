#include "planner/nn/layers.h"

#include <cmath>

namespace meshwright {
namespace {

Value like(Node x) { return {x.shape(), x.value().dtype}; }

Node select_tokens(Node x, const Slice& run) {
  return x.builder->emit(OpKind::select, {x}, x.with(kTokenDim, run.length),
                         Selection{kTokenDim, {run}});
}

Node vector_parameter(const std::string& name, Node like, int64_t width, double mean,
                      bool parallel) {
  const int64_t tp = like.builder->parallel().tp;
  const Slice own = parallel ? split_evenly(width, Group::tp, tp) : Slice{0, width};
  return like.builder->parameter(
      {name, 1, width, {0, 1}, own, mean, kVectorDeviation, /*is_vector=*/true},
      parallel ? Replication{} : Replication{Group::tp, tp, like.placement != Placement::alike},
      parallel ? Placement::varying : like.placement);
}

/// Each rank has some of the features, so their squares are summed over `tp`. Copies leave the mean
/// as it is.
Node over_split_rms(Node x) {
  Builder& builder = *x.builder;
  const int64_t tp = builder.parallel().tp;
  const int64_t width = x.features() * tp;
  Node squares =
      builder.emit(OpKind::multiply, {x, x}, {x.with(kFeatureDim, 1).shape, DType::fp32});
  squares = builder.collective(OpKind::all_reduce, squares, {Group::tp, tp});
  squares.placement = Placement::alike;
  const double eps = builder.part().norm_eps;
  return x * activate(Function::rsqrt, affine(squares, 1 / static_cast<double>(width), eps));
}

}  // namespace

Node operator+(Node a, Node b) { return a.builder->emit(OpKind::add, {a, b}, like(a)); }

Node operator*(Node a, Node b) { return a.builder->emit(OpKind::multiply, {a, b}, like(a)); }

Node affine(Node x, double factor, double offset) {
  return x.builder->emit(OpKind::scale, {x}, like(x), Affine{factor, offset});
}

Node activate(Function function, Node x) {
  return x.builder->emit(OpKind::activate, {x}, like(x), function);
}

Node swiglu(Node gate, Node up, Gating gating) {
  return gate.builder->emit(OpKind::swiglu, {gate, up}, like(up), gating);
}

Node soft_cap(Node x, double cap) {
  return cap > 0 ? affine(activate(Function::tanh, affine(x, 1 / cap)), cap) : x;
}

Node slice(Node x, int64_t first, int64_t length, int64_t heads) {
  if (first == 0 && length * heads == x.features()) return x;
  return x.builder->emit(OpKind::select, {x}, x.with(kFeatureDim, length * heads),
                         Selection{kFeatureDim, {{first, length}}, heads});
}

Node concat(Node a, Node b, int64_t heads) {
  const auto placed = [&](Node x, int64_t first) {
    return x.builder->emit(OpKind::place, {x}, x.with(kFeatureDim, a.features() + b.features()),
                           Selection{kFeatureDim, {{first, x.features() / heads}}, heads});
  };
  const Node front = placed(a, 0);
  return front + placed(b, a.features() / heads);
}

Node join_tokens(Node prompt, Node patches) {
  const int64_t first = own_prompt(*prompt.builder);
  const LocalInt length = patches.shape()[kTokenDim].bound();
  const auto placed = [&](Node x, const Slice& run) {
    return x.builder->emit(OpKind::place, {x}, x.with(kTokenDim, length + first),
                           Selection{kTokenDim, {run}});
  };
  const Node front = placed(prompt, {0, first});
  return front + placed(patches, {first, length});
}

Node prompt_of(Node x) { return select_tokens(x, {0, own_prompt(*x.builder)}); }

Node patches_of(Node x) {
  const int64_t first = own_prompt(*x.builder);
  return select_tokens(x, {first, x.shape()[kTokenDim].bound() - first});
}

Node repeat(Node x, int64_t width, int64_t times) {
  if (times == 1) return x;
  return x.builder->emit(OpKind::repeat_heads, {x}, x.with(kFeatureDim, x.features() * times),
                         Heads{width});
}

Node stack_heads(Node x, int64_t parts) {
  Value result = x.with(kFeatureDim, x.features() / parts);
  result.shape[kTokenDim] = result.shape[kTokenDim].scaled(parts);
  return x.builder->emit(OpKind::stack_heads, {x}, result, Count{parts});
}

Node unstack_heads(Node x, int64_t parts) {
  Value result = x.with(kFeatureDim, x.features() * parts);
  result.shape[kTokenDim] = result.shape[kTokenDim].scaled(1, parts);
  return x.builder->emit(OpKind::unstack_heads, {x}, result, Count{parts});
}

Node take_stream(Builder& builder, int64_t width) {
  const ParallelConfig& parallel = builder.parallel();
  const Size tokens = length_of(own_tokens(builder.recipe(), parallel)) + own_prompt(builder);
  if (!parallel.tp_sequence_parallel) return builder.take(builder.activation(tokens, width));
  return builder.take(builder.activation(tokens.scaled(1, parallel.tp), width),
                      Placement::by_token);
}

Node into_stream(Node x) {
  Builder& builder = *x.builder;
  const ParallelConfig& parallel = builder.parallel();
  if (!parallel.tp_sequence_parallel) return x;
  const Slice own = split_evenly(x.shape()[kTokenDim].bound().largest(), Group::tp, parallel.tp);
  x = select_tokens(builder.enter_tp(x), own);
  x.placement = Placement::by_token;
  return x;
}

Node out_of_stream(Node x) {
  if (x.placement != Placement::by_token) return x;
  const Collective tp{.group = Group::tp, .members = x.builder->parallel().tp, .used_alike = true};
  return {x.builder, x.builder->collective(OpKind::all_gather, x, tp).id};
}

Node learned(const std::string& name, Node like, int64_t width, double mean, bool parallel) {
  const Node weight = vector_parameter(name, like, width, mean, parallel);
  return like.builder->emit(OpKind::vector, {weight},
                            {{1, 1, weight.features()}, weight.value().dtype});
}

Node norm(const std::string& name, Node x, NormOptions options) {
  Builder& builder = *x.builder;
  if (options.width == 0 && x.placement == Placement::varying) {
    return norm_across_heads(name, x, builder.parallel().tp, x.features());
  }
  const int64_t width = options.width > 0 ? options.width : x.features();
  std::vector inputs{x};
  if (!name.empty()) {
    inputs.push_back(vector_parameter(name + ".weight", x, width, 1, false));
    if (options.centered) inputs.push_back(vector_parameter(name + ".bias", x, width, 0, false));
  }
  const Node y =
      builder.emit(OpKind::norm, inputs, like(x),
                   Norm{options.eps.value_or(builder.part().norm_eps), width, options.centered});
  builder.also(y, {x.with(kFeatureDim, x.features() / width).shape, DType::fp32});
  return y;
}

Node norm_across_heads(const std::string& name, Node x, int64_t heads, int64_t head_dim) {
  Builder& builder = *x.builder;
  const int64_t tp = builder.parallel().tp;
  if (tp == 1) return norm(name, x);
  const int64_t own = x.features();
  const int64_t copies = own * tp / (heads * head_dim);
  const LocalInt first(Group::tp, tp, [&](int64_t i) { return i / copies * own; });
  x = over_split_rms(x);
  const Node weight = builder.parameter(
      {name + ".weight",
       1,
       heads * head_dim,
       {0, 1},
       {first, own},
       1,
       kVectorDeviation,
       /*is_vector=*/true},
      copies == 1 ? Replication{}
                  : Replication{copies == tp ? Group::tp : Group::tp_kv, copies, true},
      Placement::varying);
  return x * builder.emit(OpKind::vector, {weight}, {{1, 1, own}, weight.value().dtype});
}

Node branch_norm(const std::string& name, Node x, NormOptions options) {
  return x.builder->in_module(RecomputeModule::norms, [&] { return norm(name, x, options); });
}

Node modulate(Node x, Node table, int64_t shift, int64_t scale) {
  const int64_t width = x.features();
  return x.builder->in_module(RecomputeModule::norms, [&] {
    x = norm("", x, kLayerNorm);
    x = x * affine(slice(table, scale * width, width), 1, 1);
    return x + slice(table, shift * width, width);
  });
}

double residual_gain(const Part& part) { return unit_gain(2 * part.layers); }

double unit_gain(int64_t fan_in) { return 1 / std::sqrt(static_cast<double>(fan_in)); }

}  // namespace meshwright
