#pragma once

#include "sim/local/kernels/kernel.h"

// The reference kernels, with a declaration for each file of them. kernel.cpp maps ops to them.
namespace meshwright::kernels {

KernelFunction feed, count_targets, wired, lengths, to_host, same_lengths;
KernelFunction choose, route, route_grad, sort_routes, regroup, pick_rows, add_rows;
KernelFunction linear, linear_grad, linear_weight_grad, grouped_linear, grouped_linear_grad,
    grouped_weight_grad, vector, vector_weight_grad, embed, embed_weight_grad;
KernelFunction norm, norm_grad, norm_weight_grad;
KernelFunction gated_norm, gated_norm_grad;
KernelFunction rotate;
KernelFunction attention, attention_grad, sink_grad, merge;
KernelFunction store, head_linear, own_routes;
KernelFunction convolve, convolve_grad;
KernelFunction delta_rule, delta_rule_grad, selective_scan, selective_scan_grad;
KernelFunction repeat_heads, sum_heads, stack_heads, unstack_heads, reshape, select, place,
    own_part;
KernelFunction add, multiply, scale, swiglu, swiglu_grad, activate, activate_grad, mix, sinkhorn,
    sinkhorn_grad;
KernelFunction logit_stats, logit_stats_grad, cross_entropy, cross_entropy_grad, squared_error,
    squared_error_grad;
KernelFunction fill, reserve, cast, accumulate, divide, sum_squares, clip, adamw;

}  // namespace meshwright::kernels
