#pragma once

#include <cstddef>
#include <vector>

#include "planner/ir/block.h"

namespace meshwright {

/// What an op asks of any device.
struct OpWork {
  double flops = 0;  ///< Of matrix products. Causal attention counts the scores that it sees.
  double bytes = 0;  ///< Of its operands, as one fused kernel reads and writes them.
  double launches = 0;
  double temporary_bytes = 0;  ///< The traffic that several kernels have besides.
  /// The bytes that it saves for the backward pass besides its operands. They live as long as its
  /// last result.
  double saved = 0;
  double workspace = 0;  ///< The bytes that live only while it runs.
};

OpWork work_of(const Op& op, const Block& block);

/// `groups` products of an [m, k] and a [k, n] matrix.
struct Gemm {
  double m, n, k, groups;
};

Gemm gemm_of(const Op& op, const Block& block);

/// How many weights a GEMM has: more than one if projections of one input are fused.
size_t projections_of(const Op& gemm);

/// The GEMMs of one kind that read what the `all_gather` at `index` gathers or, for another
/// collective, whose results add up to what it sends. The nearest comes first.
std::vector<size_t> adjacent_gemms(const Body& body, size_t index);

struct AttentionSizes {
  double heads;  ///< Of all samples.
  double queries, keys;
  double width;  ///< Of a query and a value together.

  [[nodiscard]] double scores() const { return heads * queries * keys; }
};

AttentionSizes attention_sizes(const Op& op, const Block& block);

/// Flash attention's backward pass recomputes the scores: five products to the forward's two.
inline constexpr double kAttentionBackward = 2.5;

/// In fp32, at the peak of PyTorch's own cross entropy: the log-softmax, its gradient and that of
/// its input. Over a split vocabulary the exponentials are a fourth.
double autograd_logit_copies(const Window& vocabulary);

/// The rules that the op table names.
namespace work_rule {
using Rule = OpWork(const Op&, const Block&);

Rule none;       ///< It launches no kernel.
Rule streaming;  ///< One kernel reads its inputs and writes its results.
Rule gemm, attention, attention_grad, embed, embed_grad, norm, norm_grad, rotate, swiglu,
    swiglu_grad, logit_stats, logit_stats_grad, store, opaque;
Rule delta_rule, delta_rule_grad, selective_scan, selective_scan_grad;  // In scan_work.cpp.
}  // namespace work_rule

}  // namespace meshwright
