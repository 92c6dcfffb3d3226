// LibTorch's fused attention has no window, chunk or soft cap. The reference kernel has, and runs
// here on one tile of queries at a time with just the keys that the tile can see. So its work is
// what the mask leaves, and its memory does not grow with the square of the length.

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "exec/rank/native_kernels.h"

namespace meshwright {
namespace {

/// Queries: within the cache on a CPU, and enough to hide the launches on a GPU.
int64_t query_tile(const Tensor& q) { return q.is_cpu() ? 64 : 1024; }

std::vector<int64_t> own_positions(const KernelCall& call, const Runs& runs, int64_t count) {
  return indices_on(runs.empty() ? Runs{{0, count}} : runs, call.cohort.mesh,
                    call.cohort.ranks.front());
}

Runs as_runs(std::span<const int64_t> positions) {
  Runs runs;
  for (size_t first = 0, end = 1; first < positions.size(); first = end++) {
    while (end < positions.size() && positions[end] == positions[end - 1] + 1) ++end;
    runs.push_back({positions[first], static_cast<int64_t>(end - first)});
  }
  return runs;
}

/// Ranges of indices, and the op that attends from the one to the other.
struct AttentionTile {
  int64_t first_query, end_query, first_key, end_key;
  Op op;

  [[nodiscard]] Tensor queries(const Tensor& x) const { return x.slice(1, first_query, end_query); }
  [[nodiscard]] Tensor keys(const Tensor& x) const { return x.slice(1, first_key, end_key); }
  [[nodiscard]] Tensor rows(const Tensor& lse) const {
    return lse.slice(3, first_query, end_query);
  }

  [[nodiscard]] Tensors run(const KernelCall& whole, Tensors in) const {
    Tensors out = reference_kernels()[op.kind](
        {op, whole.block, whole.cohort, whole.micro_batch, std::move(in)});
    whole.cohort.constants.erase(&op);
    return out;
  }
};

/// Positions ascend on a rank. Tiles that see no key are left out.
std::vector<AttentionTile> tiles_of(const KernelCall& call, const Tensor& q, const Tensor& k) {
  const auto& whole = call.op.get<Attention>();
  const auto here = [&](const LocalInt& value) {
    return value.on(call.cohort.mesh, call.cohort.ranks.front());
  };
  const std::vector<int64_t> queries = own_positions(call, whole.query_positions, q.size(1));
  std::vector<int64_t> keys = own_positions(call, whole.key_positions, k.size(1));
  keys.resize(std::min(here(whole.keys), k.size(1)));

  std::vector<AttentionTile> tiles;
  for (int64_t first = here(whole.first_query); first < q.size(1); first += query_tile(q)) {
    const auto own = std::span(queries).subspan(first, std::min(query_tile(q), q.size(1) - first));
    const int64_t earliest = whole.window > 0  ? own.front() - whole.window + 1
                             : whole.chunk > 0 ? own.front() / whole.chunk * whole.chunk
                                               : 0;
    const auto begin = std::ranges::lower_bound(keys, earliest);
    const auto end = whole.causal ? std::ranges::upper_bound(keys, own.back()) : keys.end();
    if (begin >= end) continue;
    Op op = call.op;
    auto& part = std::get<Attention>(op.attributes);
    part.keys = end - begin;
    part.first_query = 0;
    part.query_positions = as_runs(own);
    part.key_positions = as_runs({begin, end});
    tiles.push_back(
        {first, first + std::ssize(own), begin - keys.begin(), end - keys.begin(), std::move(op)});
  }
  return tiles;
}

}  // namespace

Tensors tiled_attention(const KernelCall& call) {
  const Tensors& in = call.in;
  const Tensor out = at::zeros(call.cohort.sizes(call.output()), in[0].options());
  const Tensor lse = at::full(call.cohort.sizes(call.block.values[call.op.outputs[1]]), kUnseen,
                              in[0].options().dtype(at::kFloat));
  for (const AttentionTile& tile : tiles_of(call, in[0], in[1])) {
    const Tensors part = tile.run(call, {tile.queries(in[0]), tile.keys(in[1]), tile.keys(in[2])});
    tile.queries(out).copy_(part[0]);
    tile.rows(lse).copy_(part[1]);
  }
  return in.size() > 3 ? with_sink(out, lse, in[3]) : Tensors{out, lse};
}

Tensors tiled_attention_grad(const KernelCall& call) {
  const Tensors& in = call.in;
  const Tensor dq = at::zeros_like(in[1]);
  const Tensor dk = at::zeros_like(in[2], at::kFloat);
  const Tensor dv = at::zeros_like(in[3], at::kFloat);
  for (const AttentionTile& tile : tiles_of(call, in[1], in[2])) {
    const Tensors part = tile.run(call, {tile.queries(in[0]), tile.queries(in[1]), tile.keys(in[2]),
                                         tile.keys(in[3]), tile.queries(in[4]), tile.rows(in[5])});
    tile.queries(dq).copy_(part[0]);
    tile.keys(dk).add_(part[1]);
    tile.keys(dv).add_(part[2]);
  }
  return {dq, dk.to(dq.dtype()), dv.to(dq.dtype())};
}

}  // namespace meshwright
