#include <cmath>

#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

/// Attention as one matrix product for each rank, sample and KV head. The query heads that share
/// a KV head are stacked along the rows.
class Matrices {
 public:
  Matrices(const KernelCall& call, const Tensor& q, const Tensor& k)
      : call_(call),
        attention_(call.op.get<Attention>()),
        ranks_(k.size(0)),
        queries_(q.size(1)),
        keys_(k.size(1)),
        samples_(k.size(2)),
        kv_heads_(k.size(3) / attention_.head_dim),
        sharing_(q.size(3) / k.size(3)) {}

  [[nodiscard]] Tensor from_queries(const Tensor& x) const { return from_features(x, sharing_); }
  [[nodiscard]] Tensor from_keys(const Tensor& x) const { return from_features(x, 1); }
  [[nodiscard]] Tensor to_queries(const Tensor& x) const { return to_features(x, queries_); }
  [[nodiscard]] Tensor to_keys(const Tensor& x) const { return to_features(x, keys_); }

  [[nodiscard]] Tensor by_head(const Tensor& rows) const {
    return rows.view({ranks_, samples_, -1, queries_});
  }

  [[nodiscard]] double scale() const {
    return attention_.scale > 0 ? attention_.scale
                                : 1 / std::sqrt(static_cast<double>(attention_.head_dim));
  }

  /// Before the mask.
  [[nodiscard]] Tensor scores(const Tensor& q, const Tensor& k) const {
    const double cap = attention_.soft_cap;
    if (cap == 0) return batched_product(q * scale(), k.mT());
    return batched_product(q * (scale() / cap), k.mT()).tanh() * cap;
  }

  /// In place.
  [[nodiscard]] Tensor masked(const Tensor& scores) const {
    const Tensor& mask = call_.constants([&] {
      const auto indices = scores.options().dtype(at::kLong);
      Tensor query = at::arange(queries_, indices).unsqueeze(1);
      Tensor key = at::arange(keys_, indices);
      Tensor hidden = (key >= call_.local(attention_.keys, 4)) |
                      (query < call_.local(attention_.first_query, 4));
      if (!attention_.query_positions.empty()) query = positions(attention_.query_positions).mT();
      if (!attention_.key_positions.empty()) key = positions(attention_.key_positions);
      if (attention_.causal) hidden = hidden | (key > query);
      if (attention_.window > 0) hidden = hidden | (key <= query - attention_.window);
      if (const int64_t chunk = attention_.chunk; chunk > 0) {
        hidden = hidden | (key.div(chunk, "floor") != query.div(chunk, "floor"));
      }
      return Tensors{hidden.to(at::kFloat) * kUnseen};
    })[0];
    return scores.view({ranks_, -1, queries_, keys_}).add_(mask).view_as(scores);
  }

 private:
  [[nodiscard]] Tensor positions(const Runs& runs) const {
    const Cohort& cohort = call_.cohort;
    Tensors each;
    for (const Rank rank : cohort.ranks) {
      for (const Slice& run : runs) {
        const int64_t first = run.offset.on(cohort.mesh, rank);
        each.push_back(at::arange(first, first + run.length.on(cohort.mesh, rank),
                                  cohort.options({.dtype = DType::int64})));
      }
    }
    return at::cat(each).view({ranks_, 1, 1, -1});
  }

  [[nodiscard]] Tensor from_features(const Tensor& x, int64_t heads) const {
    return x.unflatten(-1, {kv_heads_, heads, -1})
        .permute({0, 2, 3, 4, 1, 5})
        .reshape({ranks_ * samples_ * kv_heads_, heads * x.size(1), -1})
        .to(at::kFloat);
  }

  [[nodiscard]] Tensor to_features(const Tensor& x, int64_t tokens) const {
    return call_
        .in_output_type(
            x.view({ranks_, samples_, -1, tokens, x.size(-1)}).permute({0, 3, 1, 2, 4}).flatten(3))
        .contiguous();
  }

  const KernelCall& call_;
  const Attention& attention_;
  int64_t ranks_, queries_, keys_, samples_, kv_heads_, sharing_;
};

/// `weights` are laid out as a log-sum-exp is: [rank, sample, head, token].
Tensor weighted(const Tensor& out, const Tensor& weights) {
  return (out.unflatten(-1, {weights.size(2), -1}) * weights.permute({0, 3, 1, 2}).unsqueeze(-1))
      .flatten(3);
}

Tensor sink_by_query(const Tensor& sink) { return sink.to(at::kFloat).mT(); }

}  // namespace

Tensors with_sink(const Tensor& out, const Tensor& lse, const Tensor& sink) {
  const Tensor total = at::logaddexp(lse, sink_by_query(sink));
  return {weighted(out, (lse - total).exp()).to(out.dtype()), total};
}

namespace kernels {

Tensors attention(const KernelCall& call) {
  const Matrices as(call, call.in[0], call.in[1]);
  const Tensor scores = as.masked(as.scores(as.from_queries(call.in[0]), as.from_keys(call.in[1])));
  const Tensor weights = at::softmax(scores, -1);
  // The largest score has the largest weight, and exp(score - lse) is that weight.
  const Tensor lse = as.by_head(scores.amax(-1) - weights.amax(-1).log());
  const Tensor out = as.to_queries(batched_product(weights, as.from_keys(call.in[2])));
  return call.in.size() > 3 ? with_sink(out, lse, call.in[3]) : Tensors{out, lse};
}

/// As in FlashAttention (arXiv 2205.14135, B.4): the weights are recomputed from the log-sum-exp.
Tensors attention_grad(const KernelCall& call) {
  const Matrices as(call, call.in[1], call.in[2]);
  const Tensor dout = as.from_queries(call.in[0]);
  const Tensor q = as.from_queries(call.in[1]);
  const Tensor k = as.from_keys(call.in[2]);
  const Tensor v = as.from_keys(call.in[3]);
  const Tensor scores = as.scores(q, k);
  const double cap = call.op.get<Attention>().soft_cap;
  const Tensor slope = cap > 0 ? 1 - (scores / cap).square() : Tensor();
  const Tensor weights = as.masked(scores).sub_(call.in[5].reshape({q.size(0), -1, 1})).exp_();
  const Tensor mean = (dout * as.from_queries(call.in[4])).sum(-1, /*keepdim=*/true);
  const Tensor dscores = batched_product(dout, v.mT()).sub_(mean).mul_(weights).mul_(as.scale());
  if (cap > 0) dscores.mul_(slope);
  return {as.to_queries(batched_product(dscores, k)), as.to_keys(batched_product(dscores.mT(), q)),
          as.to_keys(batched_product(weights.mT(), dout))};
}

/// That of a score whose value is zero.
Tensors sink_grad(const KernelCall& call) {
  const Tensor& lse = call.in[2];
  const Tensor terms = weighted(call.in[0] * call.in[1], (sink_by_query(call.in[3]) - lse).exp());
  const Tensor sums = terms.unflatten(-1, {lse.size(2), -1}).sum({1, 2, 4});
  return {call.in_output_type(-sums).view_as(call.in[3])};
}

Tensors merge(const KernelCall& call) {
  const Tensor lse = at::logaddexp(call.in[1], call.in[3]);
  const auto part = [&](size_t i) { return weighted(call.in[i], (call.in[i + 1] - lse).exp()); };
  return {call.in_output_type(part(0) + part(2)).contiguous(), lse.contiguous()};
}

}  // namespace kernels

}  // namespace meshwright
