#pragma once

#include "planner/ir/block.h"
#include "planner/job/runtime.h"

// Ring attention (Liu et al., arXiv 2310.01889). Keys and values travel round the ring while the
// queries stay, and each step's result is merged into the last by its log-sum-exp. The backward
// pass needs the final log-sum-exp, so it is a ring of its own, in which the gradients of keys and
// values follow them round and arrive home one step later.
//
// Under a causal mask, member i of n holds the i-th and the (2n - 1 - i)-th of 2n equal runs of
// tokens. Then every step but the first is half of the scores with no mask, on every member: all
// queries see the early run of an earlier member, and the late queries see all of a later one.
namespace meshwright {

/// Replaces each attention op and gradient that stands for a ring by its steps. Each shift runs
/// beside the step before the one that needs it. Under `all_gather`, as in PyTorch's context
/// parallelism, all keys and values arrive beside the first step, and only their gradients go
/// round.
void expand_rings(Block& block, ContextExchange exchange = ContextExchange::p2p);

}  // namespace meshwright
