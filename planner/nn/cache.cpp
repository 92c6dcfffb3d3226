#include "planner/nn/cache.h"

#include <algorithm>

namespace meshwright {
namespace {

Value cache_value(const Builder& builder, int64_t slots, int64_t features, DType dtype) {
  return {{slots, builder.parallel().batch, features}, dtype, Use::cache, Scope::unit};
}

}  // namespace

Node cached_state(Node like, int64_t slots, int64_t features, DType dtype) {
  return like.builder->declare(cache_value(*like.builder, slots, features, dtype), like.placement);
}

void store(Node x, Node cache, int64_t first) {
  x.builder->effect(OpKind::store, {x}, Count{first}, {cache});
}

CachedTokens append_to_cache(Node x, int64_t window, int64_t chunk) {
  Builder& builder = *x.builder;
  const Workload& pass = builder.recipe().workload;
  int64_t slots = pass.capacity;
  if (const int64_t most = chunk > 0 ? chunk : window; most > 0) slots = std::min(slots, most);

  Value value = cache_value(builder, slots, x.features(), x.value().dtype);
  if (const auto format = builder.recipe().runtime.kv_dtype)
    value.element_bytes = bytes_of(*format);
  const Node cache = builder.declare(std::move(value), x.placement);
  store(x, cache, pass.cached);
  const int64_t last = pass.cached + pass.seq_len - 1;
  return {cache, chunk > 0 ? last % chunk + 1 : std::min(last + 1, slots)};
}

}  // namespace meshwright
