// Each head has a state S, a matrix of keys × values. A token makes it decay, writes to it, and
// reads it:
//
//   S ← exp(g) S + k uᵀ,   o = Sᵀ q,   g = -exp(a_log) step,   step = softplus(dt + dt_bias).
//
// In Mamba-2 (arXiv 2405.21060) q and k are C and B, and u = step x. In the gated delta rule
// (arXiv 2412.06464) u = β (v - exp(g) Sᵀ k), which corrects what the state has for that key.
//
// Within a chunk of tokens, that is a few matrix products; only the state passes from one chunk to
// the next. Tensors here are in fp32, as [rank, sample, head, chunk, token, feature].

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {
namespace scan {

constexpr int64_t kChunkDim = 3;

/// Added to a query's or a key's squared length, as in flash-linear-attention.
constexpr double kLengthEpsilon = 1e-6;

Tensor row_dots(const Tensor& a, const Tensor& b) { return (a * b).sum(-1, /*keepdim=*/true); }

Tensor sum_over_tokens(const Tensor& x) { return x.sum({1, 2}, /*keepdim=*/true); }

/// The inputs that both scans have, from the queries on, and how they are cut into chunks.
struct Operands {
  Operands(const KernelCall& call, size_t first) : recurrence(call.op.get<Recurrence>()) {
    for (size_t i = first; i < call.in.size(); ++i) in.push_back(call.in[i].to(at::kFloat));
    tokens = in[3].size(1);
    heads = in[3].size(-1);
    key_heads = in[1].size(-1) / recurrence.key_dim;
    chunk = std::clamp<int64_t>(recurrence.chunk, 1, tokens);
    step = at::softplus(in[3] + in[4]).clamp_min(recurrence.least_step);
    rate = -in[5].exp();
  }

  /// Of an activation with `own` heads, each repeated to make `heads`. Tokens of zeros fill the
  /// last chunk; they neither decay the state nor write to it.
  [[nodiscard]] Tensor chunks(const Tensor& x, int64_t own) const {
    const Tensor padded = at::constant_pad_nd(x, {0, 0, 0, 0, 0, (chunk - tokens % chunk) % chunk});
    const Tensor by_head = padded.unflatten(-1, {own, -1}).repeat_interleave(heads / own, 3);
    return by_head.movedim(1, 3).unflatten(3, {-1, chunk});
  }

  /// The reverse, which sums over the repeats.
  [[nodiscard]] Tensor activation(const Tensor& x, int64_t own) const {
    const Tensor by_head = x.flatten(3, 4).narrow(3, 0, tokens).movedim(3, 1);
    return by_head.unflatten(3, {own, -1}).sum(4).flatten(3);
  }

  Recurrence recurrence;
  Tensors in;
  int64_t tokens = 0, heads = 0, key_heads = 0, chunk = 0;
  Tensor step, rate;
};

/// How much of something is left,
struct Decays {
  Tensor from_start;  ///< from the start of the chunk to each token,
  Tensor to_end;      ///< from each token to the end of the chunk,
  Tensor whole;       ///< over the whole chunk,
  Tensor between;     ///< and from the token of each column to that of each row.
};

Decays decays_of(const Operands& operands) {
  const Tensor sums = operands.chunks(operands.rate * operands.step, operands.heads).cumsum(-2);
  const Tensor total = sums.narrow(-2, operands.chunk - 1, 1);
  const Tensor later =
      at::ones({operands.chunk, operands.chunk}, sums.options().dtype(at::kBool)).triu(1);
  return {sums.exp(), (total - sums).exp(), total.exp(),
          (sums - sums.mT()).masked_fill(later, -std::numeric_limits<float>::infinity()).exp()};
}

/// A scan whose chunks write `given - erased S`, for the state S at their start.
struct Scan {
  Tensor q, k;
  Decays decays;
  Tensor given;
  Tensor erased;  ///< Undefined for Mamba.
};

/// For each chunk: the state at its start, and what it writes. `last` is the state after all.
struct States {
  Tensor at_start, written, last;
};

States states_of(const Scan& scan, Tensor state = {}) {
  const Tensors keys = (scan.k * scan.decays.to_end).mT().unbind(kChunkDim);
  const Tensors kept = scan.decays.whole.unbind(kChunkDim);
  const Tensors erased = scan.erased.defined() ? scan.erased.unbind(kChunkDim) : Tensors{};
  Tensors written = scan.given.unbind(kChunkDim);
  if (!state.defined()) {
    const Tensor& k = scan.k;
    state = k.new_zeros({k.size(0), k.size(1), k.size(2), k.size(-1), scan.given.size(-1)});
  }
  Tensors at_start;
  for (size_t i = 0; i < keys.size(); ++i) {
    at_start.push_back(state);
    if (!erased.empty()) written[i] = written[i] - erased[i].matmul(state);
    state = kept[i] * state + keys[i].matmul(written[i]);
  }
  return {at::stack(at_start, kChunkDim), at::stack(written, kChunkDim), state};
}

Tensor scores_of(const Scan& scan) { return scan.q.matmul(scan.k.mT()) * scan.decays.between; }

/// What the tokens read, plus `skipped` if that is defined. An op's state is one token, with the
/// matrix of each head in turn.
Tensors results_of(const KernelCall& call, const Operands& operands, const Scan& scan,
                   const Tensor& skipped = {}) {
  const bool resumes = call.op.outputs.size() > 1;
  const std::vector<int64_t> sizes{operands.heads, operands.recurrence.key_dim, -1};
  const States states =
      states_of(scan, resumes ? operands.in.back().squeeze(1).unflatten(-1, sizes) : Tensor());
  Tensor out = scan.decays.from_start * scan.q.matmul(states.at_start) +
               scores_of(scan).matmul(states.written);
  if (skipped.defined()) out = out + skipped;
  Tensors results{call.in_output_type(operands.activation(out, operands.heads)).contiguous()};
  if (resumes) results.push_back(states.last.flatten(2).unsqueeze(1));
  return results;
}

struct Gradients {
  Tensor q, k;     ///< As they read and write the state.
  Tensor written;  ///< Also that of `given`.
  Tensor whole;    ///< Of the logarithm of `Decays::whole`, with `to_end` in proportion.
};

Gradients gradients_of(const Scan& scan, const States& states, const Tensor& dout) {
  const Decays& decays = scan.decays;
  const Tensor keys = scan.k * decays.to_end;
  const Tensor from_reads = (scan.q * decays.from_start).mT().matmul(dout);
  const Tensor dwritten = scores_of(scan).mT().matmul(dout);
  const Tensor dend = at::zeros_like(states.at_start);  // Of the state after each chunk.
  for (int64_t i = dend.size(kChunkDim) - 1; i > 0; --i) {
    const auto of = [&](const Tensor& x) { return x.select(kChunkDim, i); };
    Tensor dstart = of(from_reads) + of(decays.whole) * of(dend);
    if (scan.erased.defined()) {
      dstart -= of(scan.erased).mT().matmul(of(dwritten) + of(keys).matmul(of(dend)));
    }
    dend.select(kChunkDim, i - 1).copy_(dstart);
  }
  const Tensor dscores = dout.matmul(states.written.mT()) * decays.between;
  const Tensor at_end = decays.whole * states.at_start + keys.mT().matmul(states.written);
  return {decays.from_start * dout.matmul(states.at_start.mT()) + dscores.matmul(scan.k),
          decays.to_end * states.written.matmul(dend.mT()) + dscores.mT().matmul(scan.q),
          dwritten + keys.matmul(dend), (dend * at_end).sum({-2, -1}, /*keepdim=*/true)};
}

/// The gradient of each token's g. A token that reads is scaled by exp of the sum of g up to it,
/// and one that writes by the inverse; `dsums` is the gradient of those sums.
Tensor decay_gradient(const Operands& operands, const Tensor& dsums, const Tensor& dwhole) {
  return operands.activation(dsums.flip(-2).cumsum(-2).flip(-2) + dwhole, operands.heads);
}

/// All seven, given those of q, k and v, of g, of the step apart from g, and of the last input.
Tensors input_gradients(const KernelCall& call, const Operands& operands, const Tensors& dqkv,
                        const Tensor& dg, const Tensor& dstep, const Tensor& dlast) {
  const Tensor dt = operands.in[3] + operands.in[4];
  const Tensor ddt = (dg * operands.rate + dstep) * dt.sigmoid() *
                     at::softplus(dt).ge(operands.recurrence.least_step);
  Tensors all{operands.activation(dqkv[0], operands.key_heads),
              operands.activation(dqkv[1], operands.key_heads),
              operands.activation(dqkv[2], operands.heads),
              ddt,
              sum_over_tokens(ddt),
              sum_over_tokens(dg * operands.step) * operands.rate,
              dlast};
  for (Tensor& gradient : all) gradient = call.in_output_type(gradient).contiguous();
  return all;
}

/// With the keys' overlaps A, below the diagonal, a chunk writes the U that solves
/// (1 + β A) U = β (V - K S).
struct DeltaRule {
  explicit DeltaRule(const Operands& operands)
      : q(operands.chunks(operands.in[0], operands.key_heads)),
        k(operands.chunks(operands.in[1], operands.key_heads)),
        v(operands.chunks(operands.in[2], operands.heads)),
        beta(operands.chunks(operands.in[6].sigmoid(), operands.heads)),
        q_scale(at::rsqrt(row_dots(q, q) + kLengthEpsilon)),
        k_scale(at::rsqrt(row_dots(k, k) + kLengthEpsilon)),
        root(std::sqrt(static_cast<double>(operands.recurrence.key_dim))),
        scan{q * q_scale / root, k * k_scale, decays_of(operands)},
        overlaps((scan.k.matmul(scan.k.mT()) * scan.decays.between).tril(-1)),
        inverse(at::linalg_solve_triangular(
            beta * overlaps, at::eye(operands.chunk, v.options()).expand_as(overlaps),
            /*upper=*/false, /*left=*/true, /*unitriangular=*/true)) {
    scan.given = inverse.matmul(beta * v);
    scan.erased = inverse.matmul(beta * scan.decays.from_start * scan.k);
  }

  Tensor q, k, v, beta;
  Tensor q_scale, k_scale;  ///< To unit length.
  double root;
  Scan scan;
  Tensor overlaps, inverse;
};

/// The gradient of x, from that of `scale` x, which has unit length.
Tensor before_scaling(const Tensor& dunit, const Tensor& x, const Tensor& scale) {
  return scale * (dunit - x * scale.square() * row_dots(x, dunit));
}

Scan mamba_scan(const Operands& operands) {
  return {operands.chunks(operands.in[0], operands.key_heads),
          operands.chunks(operands.in[1], operands.key_heads), decays_of(operands),
          operands.chunks(operands.in[2], operands.heads) *
              operands.chunks(operands.step, operands.heads)};
}

/// Mamba's D, by which x also goes round the state.
Tensor skip_of(const Operands& operands) {
  return operands.in[6].reshape({-1, 1, operands.heads, 1, 1, 1});
}

}  // namespace scan
}  // namespace

namespace kernels {

Tensors delta_rule(const KernelCall& call) {
  const scan::Operands operands(call, 0);
  return scan::results_of(call, operands, scan::DeltaRule(operands).scan);
}

Tensors delta_rule_grad(const KernelCall& call) {
  using scan::row_dots;
  const scan::Operands operands(call, 1);
  const scan::DeltaRule rule(operands);
  const Tensor& k = rule.scan.k;
  const scan::Decays& decays = rule.scan.decays;
  const scan::States states = scan::states_of(rule.scan);
  const scan::Gradients d = scan::gradients_of(
      rule.scan, states, operands.chunks(call.in[0].to(at::kFloat), operands.heads));

  // Keys also read the state, to find what to correct.
  const Tensor dcorrection = rule.inverse.mT().matmul(d.written);
  const Tensor dv = rule.beta * dcorrection;
  const Tensor doverlaps = -dv.matmul(states.written.mT()).tril(-1) * decays.between;
  const Tensor dk_reading =
      doverlaps.matmul(k) - decays.from_start * dv.matmul(states.at_start.mT());
  const Tensor dk_writing = d.k + doverlaps.mT().matmul(k);
  const Tensor error =
      rule.v - decays.from_start * k.matmul(states.at_start) - rule.overlaps.matmul(states.written);

  const Tensor dg = scan::decay_gradient(
      operands, row_dots(rule.scan.q, d.q) + row_dots(k, dk_reading - dk_writing), d.whole);
  return scan::input_gradients(
      call, operands,
      {scan::before_scaling(d.q / rule.root, rule.q, rule.q_scale),
       scan::before_scaling(dk_reading + dk_writing, rule.k, rule.k_scale), dv},
      dg, at::zeros_like(dg),
      operands.activation(row_dots(dv, error) * (1 - rule.beta), operands.heads));
}

Tensors selective_scan(const KernelCall& call) {
  const scan::Operands operands(call, 0);
  const Tensor x = operands.chunks(operands.in[2], operands.heads);
  return scan::results_of(call, operands, scan::mamba_scan(operands), scan::skip_of(operands) * x);
}

Tensors selective_scan_grad(const KernelCall& call) {
  using scan::row_dots;
  const scan::Operands operands(call, 1);
  const int64_t heads = operands.heads;
  const scan::Scan mamba = scan::mamba_scan(operands);
  const Tensor x = operands.chunks(operands.in[2], heads);
  const Tensor dy = operands.chunks(call.in[0].to(at::kFloat), heads);
  const scan::Gradients d = scan::gradients_of(mamba, scan::states_of(mamba), dy);
  const Tensor dx =
      d.written * operands.chunks(operands.step, heads) + scan::skip_of(operands) * dy;
  return scan::input_gradients(
      call, operands, {d.q, d.k, dx},
      scan::decay_gradient(operands, row_dots(mamba.q, d.q) - row_dots(mamba.k, d.k), d.whole),
      operands.activation(row_dots(d.written, x), heads),
      scan::sum_over_tokens(operands.activation(row_dots(dy, x), heads)));
}

}  // namespace kernels

}  // namespace meshwright
