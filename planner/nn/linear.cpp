#include "planner/base/integers.h"
#include "planner/nn/layers.h"

namespace meshwright {
namespace {

/// One dimension of a weight matrix.
struct Side {
  int64_t whole;
  Slice own;
  int64_t parts = 1;  ///< That the ranks cut it into.
};

Side unsplit(int64_t size) { return {size, {0, size}}; }

bool is_expert(const LinearOptions& options) {
  return options.stack && options.stack->owners == Owners::experts;
}

/// The group that splits a matrix.
Collective tensor_group(const ParallelConfig& parallel, const LinearOptions& options) {
  if (is_expert(options)) return {Group::etp, parallel.etp};
  return {Group::tp, options.stack && options.stack->split_over_tp ? 1 : parallel.tp};
}

/// Groups that do not fill the last ranks are padded.
Side cut(int64_t groups, int64_t width, Collective over, bool may_copy) {
  const int64_t copies = may_copy && over.members % groups == 0 ? over.members / groups : 1;
  const int64_t length = ceil_div(groups, over.members) * width;
  const LocalInt first(over.group, over.members, [&](int64_t i) { return i / copies * length; });
  return {groups * width, {first, length}, over.members / copies};
}

Replication replication_of(Node x, int64_t parts, const LinearOptions& options) {
  const int64_t copies = tensor_group(x.builder->parallel(), options).members / parts;
  const Owners owners = options.stack ? options.stack->owners : Owners::dense;
  if (copies == 1) return {.owners = owners};
  const Group group = is_expert(options) ? Group::etp : parts == 1 ? Group::tp : Group::tp_kv;
  return {group, copies, is_expert(options) || x.placement != Placement::alike, false, owners};
}

Parameter matrix_of(const std::string& name, const Side& rows, const Side& columns, double gain) {
  return {name + ".weight",
          rows.whole,
          columns.whole,
          rows.own,
          columns.own,
          0,
          gain * unit_gain(columns.whole)};
}

Node product(const std::string& name, Node x, const Side& rows, const Side& columns,
             const LinearOptions& options, bool is_adapter = false) {
  Builder& builder = *x.builder;
  const Replication replication = replication_of(x, rows.parts * columns.parts, options);
  Parameter weight = matrix_of(name, rows, columns, options.gain);
  weight.is_adapter = is_adapter;
  if (options.stack) {
    weight.count = options.stack->count;
    weight.own_count = options.stack->own;
  }
  std::vector inputs{x, builder.parameter(weight, replication, x.placement)};
  const bool grouped = options.stack && options.stack->count > 1;
  if (options.bias) {
    Parameter bias{name + ".bias", 1, rows.whole,       {0, 1},
                   rows.own,       0, kVectorDeviation, /*is_vector=*/true};
    bias.count = weight.count;
    bias.own_count = weight.own_count;
    inputs.push_back(builder.parameter(bias, replication_of(x, rows.parts, options), x.placement));
  }
  if (grouped) inputs.push_back(options.stack->rows);
  return builder.emit(grouped ? OpKind::grouped_linear : OpKind::linear, inputs,
                      x.with(kFeatureDim, rows.own.length));
}

/// With its adapter, whose narrow side every rank holds whole. LoRA's alpha equals its rank.
Node project(const std::string& name, Node x, const Side& rows, const Side& columns,
             const LinearOptions& options) {
  const Node y = product(name, x, rows, columns, options);
  if (!x.builder->adapts(name)) return y;
  const Side rank = unsplit(x.builder->recipe().workload.lora.value().rank);
  x = product(name + ".lora_A", x, rank, columns, {.stack = options.stack}, true);
  return y +
         product(name + ".lora_B", x, rows, rank, {false, options.gain / 2, options.stack}, true);
}

/// Whether the layer must enter and leave the `tp` region itself.
bool crosses_tp(const LinearOptions& options) {
  return !is_expert(options) && !(options.stack && options.stack->split_over_tp);
}

Node widen(const std::string& name, Node x, int64_t width, const LinearOptions& options) {
  const auto write = [&] {
    return column_linear(name, x, width, 1, {.bias = options.bias, .stack = options.stack});
  };
  return options.routed ? x.builder->in_module(RecomputeModule::moe_up, write) : write();
}

/// The second half of an MLP that reads `x`.
template <class Activate>
Node activate_and_narrow(const std::string& name, Node x, int64_t width,
                         const LinearOptions& options, Activate write) {
  const Node active = x.builder->in_module(
      options.routed ? RecomputeModule::moe_activation : RecomputeModule::mlp_activation, write);
  return row_linear(name + ".down_proj", active, x.features(),
                    {.bias = options.bias,
                     .gain = options.gain,
                     .stack = options.stack,
                     .inputs = width,
                     .sums = options.sums});
}

}  // namespace

Node linear(const std::string& name, Node x, int64_t features, const LinearOptions& options) {
  return project(name, x, unsplit(features), unsplit(x.features()), options);
}

Node column_linear(const std::string& name, Node x, int64_t groups, int64_t width,
                   const LinearOptions& options) {
  const Side rows =
      cut(groups, width, tensor_group(x.builder->parallel(), options), options.may_copy);
  if (crosses_tp(options)) x = x.builder->enter_tp(x);
  return project(name, x, rows, unsplit(x.features()), options);
}

Node column_weights(const std::string& name, Node x, int64_t groups, int64_t width) {
  const Side rows = cut(groups, width, tensor_group(x.builder->parallel(), {}), false);
  return x.builder->parameter(matrix_of(name, rows, unsplit(x.features()), 1), {},
                              Placement::varying);
}

Node row_linear(const std::string& name, Node x, int64_t features, LinearOptions options) {
  const Collective over = tensor_group(x.builder->parallel(), options);
  Side columns = cut(over.members, x.features(), over, false);
  if (options.inputs > 0) columns.whole = options.inputs;
  if (options.bias && over.members > 1 && is_expert(options)) {
    // The parts of an expert are summed only where their rows return, so each adds its share of
    // the bias.
    const auto parts = static_cast<double>(over.members);
    return affine(project(name, affine(x, parts), unsplit(features), columns, options), 1 / parts);
  }
  // The bias must be added once, so it waits for the sum.
  const bool bias_after = options.bias && over.members > 1;
  options.bias = options.bias && !bias_after;
  Node y = project(name, x, unsplit(features), columns, options);
  if (crosses_tp(options) && options.sums) y = x.builder->leave_tp(y);
  return bias_after ? y + learned(name + ".bias", y, features) : y;
}

Node gelu_linear(const std::string& name, Node x, int64_t width, bool bias) {
  x = column_linear(name, x, width, 1, {bias});
  return x.builder->in_module(RecomputeModule::mlp_activation,
                              [&] { return activate(Function::gelu, x); });
}

Node two_layers(const std::string& name, Node x, Function function, int64_t width) {
  x = activate(function, linear(name + ".linear_1", x, width, {.bias = true}));
  return linear(name + ".linear_2", x, width, {.bias = true});
}

Node gated_mlp(const std::string& name, Node x, int64_t width, const LinearOptions& options) {
  const Node gate = widen(name + ".gate_proj", x, width, options);
  const Node up = widen(name + ".up_proj", x, width, options);
  return activate_and_narrow(name, x, width, options,
                             [&] { return swiglu(gate, up, options.gating); });
}

Node plain_mlp(const std::string& name, Node x, int64_t width, Function function,
               const LinearOptions& options) {
  const Node up = widen(name + ".up_proj", x, width, options);
  return activate_and_narrow(name, x, width, options, [&] { return activate(function, up); });
}

}  // namespace meshwright
