#include "planner/nn/builder.h"

#include <algorithm>

#include <fmt/format.h>

namespace meshwright {
namespace {

ValueIds ids_of(const std::vector<Node>& nodes) {
  ValueIds ids;
  ids.reserve(nodes.size());
  for (const Node& node : nodes) ids.push_back(node.id);
  return ids;
}

bool names_any(std::string_view name, const std::vector<std::string>& modules) {
  return std::ranges::any_of(modules,
                             [&](const std::string& module) { return names_module(name, module); });
}

/// Whether `names` has the part, or a module of `name`.
bool names_any(std::string_view name, const Part& part, const std::vector<std::string>& names) {
  return std::ranges::count(names, part.name) > 0 || names_any(name, names);
}

bool is_frozen(const Parameter& parameter, const Part& part, const Workload& workload) {
  if (!workload.trains() || parameter.is_buffer) return true;
  if (parameter.is_adapter) return false;
  return names_any(parameter.name, part, workload.frozen) ||
         (workload.lora && !names_any(parameter.name, part, workload.lora->also_train));
}

}  // namespace

bool names_module(std::string_view name, std::string_view module, bool at_end) {
  const std::string whole = fmt::format(".{}.", name);
  const std::string part = fmt::format(".{}.", module);
  return at_end ? whole.ends_with(part) : whole.find(part) != std::string::npos;
}

Value Node::value() const { return builder->value(id); }

Value Node::with(int dim, Size size) const {
  Value result{shape(), value().dtype};
  result.shape[dim] = std::move(size);
  return result;
}

Builder::Builder(const Part& part, const Recipe& recipe, const ParallelConfig& parallel,
                 std::string name, std::string prefix)
    : part_(part),
      recipe_(recipe),
      parallel_(parallel),
      prefix_(std::move(prefix)),
      block_{.name = std::move(name)} {}

Value Builder::activation(Size tokens, int64_t features) const {
  const int64_t branches = recipe_.workload.guidance && parallel_.cfg == 1 ? 2 : 1;
  return {{std::move(tokens), parallel_.batch * branches, features}, recipe_.workload.dtype};
}

Node Builder::take(Value value, Placement placement) {
  Body& body = block_.bodies[Entry::forward];
  if (body.empty()) body.push_back({OpKind::take});
  return also({this, 0, placement}, std::move(value));
}

Block Builder::give(const std::vector<Node>& nodes) {
  effect(OpKind::give, nodes);
  return finish();
}

Node Builder::emit(OpKind kind, std::vector<Node> inputs, Value result, Attributes attributes) {
  Placement placement = Placement::alike;
  for (const Node& input : inputs) placement = std::max(placement, input.placement);
  for (Node& input : inputs) {
    const bool is_activation =
        value(input.id).scope == Scope::micro_batch && value(input.id).dtype != DType::int64;
    if (is_activation && input.placement == Placement::alike && placement != Placement::alike) {
      input = enter_tp(input);
    }
  }
  effect(kind, inputs, std::move(attributes));
  return also({this, 0, placement}, std::move(result));
}

Node Builder::also(Node first, Value result) {
  first.id = block_.add(std::move(result));
  block_.bodies[Entry::forward].back().outputs.push_back(first.id);
  return first;
}

void Builder::effect(OpKind kind, const std::vector<Node>& inputs, Attributes attributes,
                     const std::vector<Node>& updates) {
  block_.bodies[Entry::forward].push_back({kind,
                                           ids_of(inputs),
                                           {},
                                           std::move(attributes),
                                           ids_of(updates),
                                           is_communication(kind) ? Stream::model : Stream::compute,
                                           modules_});
}

Node Builder::collective(OpKind kind, Node x, Collective over) {
  if (over.members == 1) return x;
  effect(kind, {x}, over);
  return also(x, {result_shape(kind, over, x.shape()), x.value().dtype});
}

Node Builder::parameter(Parameter parameter, Replication replication, Placement placement) {
  const Workload& workload = recipe_.workload;
  parameter.name.insert(0, prefix_);
  replication.frozen = replication.frozen || is_frozen(parameter, part_, workload);
  replication.whole = names_any(parameter.name, parallel_.hsdp_ignore);
  // Without a gradient it does not matter who has copies, and fewer buckets mean fewer gathers.
  if (replication.frozen) {
    replication = {Group::tp,        1, false, replication.tied, replication.owners, true,
                   replication.whole};
  }

  auto& buckets = block_.buckets;
  auto bucket = std::ranges::find(buckets, replication, &Bucket::replication);
  if (bucket == buckets.end()) bucket = buckets.insert(bucket, {replication});
  Shape shape{parameter.own_rows.length, parameter.own_columns.length};
  if (parameter.count > 1) shape.insert(shape.begin(), parameter.own_count.length);
  parameter.offset = bucket->length;
  bucket->length = bucket->length + parameter.own_count.length * parameter.own_rows.length *
                                        parameter.own_columns.length;
  const Link link{static_cast<int32_t>(kStepLink + 1 + (bucket - buckets.begin())),
                  buffer::kWeights, parameter.offset};
  bucket->parameters.push_back(std::move(parameter));
  return {this, block_.add({std::move(shape), workload.dtype, Use::weights, Scope::linked, link}),
          parallel_.tp > 1 ? placement : Placement::alike};
}

bool Builder::adapts(std::string_view module) const {
  const auto& lora = recipe_.workload.lora;
  if (!lora) return false;
  const std::string name = prefix_ + std::string(module);
  if (names_any(name, part_, recipe_.workload.frozen) || names_any(name, part_, lora->also_train)) {
    return false;
  }
  if (lora->targets.empty()) return prefix_.find("{}") != std::string::npos;
  return std::ranges::any_of(lora->targets, [&](const std::string& target) {
    return names_module(name, target, /*at_end=*/true);
  });
}

Node Builder::enter_tp(Node x) {
  if (parallel_.tp == 1 || x.placement == Placement::varying) return x;
  if (!entered_.contains(x.id)) {
    const OpKind kind = x.placement == Placement::by_token ? OpKind::all_gather : OpKind::vary;
    entered_[x.id] = collective(kind, x, {Group::tp, parallel_.tp}).id;
  }
  return {this, entered_[x.id], Placement::varying};
}

Node Builder::leave_tp(Node partial) {
  const bool scatters = parallel_.tp_sequence_parallel;
  const OpKind kind = scatters ? OpKind::reduce_scatter : OpKind::all_reduce;
  return {this, collective(kind, partial, {Group::tp, parallel_.tp}).id,
          scatters ? Placement::by_token : Placement::alike};
}

}  // namespace meshwright
