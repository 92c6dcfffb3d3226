#pragma once

#include "planner/nn/layers.h"

// Attention over a prompt and a latent's patches together, as xDiT and vLLM-Omni spread it over
// `sp`. Each rank's tokens are its part of the prompt, and then its patches.
//
// A prompt that is split goes through Ulysses and round the ring like any other tokens. One that is
// whole on every rank is not sent: a rank takes its heads of it beside the patches that the
// all-to-all brings, and a ring attends to its keys in the first step only. Each copy then gets a
// part of the prompt's gradient, and the sum of the weights' gradients over `sp` completes it.
namespace meshwright {

/// This rank's tokens of a prompt that every rank has all of.
Node own_part_of_prompt(Node prompt);

/// Every head has keys and values of its own.
Node joint_attention(Node q, Node k, Node v, int64_t head_dim);

}  // namespace meshwright
