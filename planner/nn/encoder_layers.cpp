#include "planner/nn/encoder_layers.h"

#include <algorithm>
#include <numeric>

namespace meshwright {
namespace {

int64_t size_along(Node x, int dim) { return x.shape()[dim].bound().largest(); }

int64_t items_of(const Builder& builder) {
  return std::max<int64_t>(1, media_shape(builder).items);
}

}  // namespace

MediaShape media_shape(const Builder& builder) {
  return media_shape(builder.part().media(), builder.recipe().workload);
}

Node read_items(Builder& builder, Feed feed, int64_t length, int64_t features) {
  const int64_t all = items_of(builder) * length;
  const Node x =
      builder.emit(OpKind::feed, {}, builder.activation(all, features), Feeding{feed, {{0, all}}});
  return reshape(x, length, features);
}

Node take_items(Builder& builder) {
  Value stream = builder.activation(media_shape(builder).own_tokens(), builder.part().hidden);
  stream.shape[kBatchDim] = stream.shape[kBatchDim].scaled(items_of(builder));
  return builder.take(stream);
}

Node reshape(Node x, int64_t tokens, int64_t features) {
  if (tokens == size_along(x, kTokenDim) && features == x.features()) return x;
  // Samples stay apart, and leaving them out keeps the product within 64 bits.
  const int64_t samples = std::gcd(size_along(x, kBatchDim), x.builder->parallel().batch);
  const int64_t each = size_along(x, kBatchDim) / samples * size_along(x, kTokenDim) * x.features();
  return x.builder->emit(OpKind::reshape, {x},
                         {{tokens, each / tokens / features * samples, features}, x.value().dtype});
}

Node token_range(Node x, int64_t first, int64_t count) {
  if (first == 0 && count == size_along(x, kTokenDim)) return x;
  return x.builder->emit(OpKind::select, {x}, x.with(kTokenDim, count),
                         Selection{kTokenDim, {{first, count}}});
}

Node look_up_positions(Builder& builder, const std::string& name, int64_t rows, Feed feed,
                       int64_t count, bool is_fixed) {
  const int64_t hidden = builder.part().hidden;
  const Node ids =
      builder.emit(OpKind::feed, {}, {{count, 1}, DType::int64}, Feeding{feed, {{0, count}}});
  const Node table = builder.parameter(
      {name + ".weight", rows, hidden, {0, rows}, {0, hidden}, 0, kVectorDeviation},
      {.copies = builder.parallel().tp, .frozen = is_fixed}, Placement::alike);
  return builder.emit(OpKind::embed, {ids, table}, {{count, 1, hidden}, table.value().dtype},
                      Window{{0, rows}});
}

Node encoder_mlp(const std::string& first, const std::string& second, Node x, EncoderMlp mlp) {
  Builder& builder = *x.builder;
  return builder.in_module(RecomputeModule::mlp, [&] {
    x = column_linear(first, x, mlp.width, 1, {mlp.bias});
    x = builder.in_module(RecomputeModule::mlp_activation,
                          [&] { return activate(mlp.function, x); });
    return row_linear(second, x, mlp.outputs,
                      {.bias = mlp.bias, .gain = mlp.gain, .inputs = mlp.width});
  });
}

Block place_results(const Recipe& recipe, const ParallelConfig& parallel,
                    const Placeholders& placeholders, const std::vector<Value>& results) {
  Builder builder(recipe.model.backbone(), recipe, parallel, "an encoder's results");
  std::vector<Node> nodes;
  nodes.reserve(results.size());
  for (const Value& result : results) nodes.push_back(builder.take(result));
  // Results for layers that the language model does not have are dropped.
  while (std::ssize(nodes) > 1 + builder.part().layers) nodes.pop_back();

  Runs own = own_tokens(recipe, parallel);
  for (Slice& run : own) run.offset = run.offset - placeholders.first;
  const int64_t items = placeholders.shape.items;
  for (Node& x : nodes) {
    x = slice(x, 0, builder.part().hidden);
    if (items > 1) {
      x = reshape(token_range(x, 0, placeholders.stride), items * placeholders.stride,
                  x.features());
    }
    x = into_stream(builder.emit(OpKind::select, {x}, x.with(kTokenDim, length_of(own)),
                                 Selection{kTokenDim, own}));
  }
  return builder.give(nodes);
}

}  // namespace meshwright
