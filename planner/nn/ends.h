#pragma once

#include <functional>

#include "planner/nn/layers.h"

// Where data enters a model, and where its loss or its prediction leaves.
namespace meshwright {

/// This rank's tokens of the micro-batch.
Node read_own(Builder& builder, Feed feed, int64_t features);
/// This rank's tokens of a joint prompt.
Node read_own_prompt(Builder& builder);
/// What every rank has all of.
Node read_all(Builder& builder, Feed feed, int64_t tokens, int64_t features);

/// Looks up the tokens in a table whose rows are split over `tp`.
Node token_embedding(Builder& builder, const std::string& name);
Node position_embedding(Builder& builder, const std::string& name, int64_t rows);

/// Ends the block with logits and their cross-entropy. No rank ever holds the whole vocabulary.
Block next_token_loss(const std::string& name, Node x);

/// Ends the block with `project`'s prediction, and then its mean squared error or, in a denoising
/// step, the guided sum of its branches.
Block diffusion_output(Node x, const std::function<Node(Node)>& project);

}  // namespace meshwright
