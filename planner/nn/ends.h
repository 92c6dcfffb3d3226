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

/// Looks up the tokens in a table whose rows are split over `tp`. With `head_reads_it`, the last
/// stage has a copy even if the head has weights of its own.
Node token_embedding(Builder& builder, const std::string& name, bool head_reads_it = false);
Node position_embedding(Builder& builder, const std::string& name, int64_t rows);

/// Multi-token prediction (DeepSeek-V3, arXiv 2412.19437, section 2.2). Each of `layers` reads what
/// the one before gave and the embedding of one more token, and predicts the token after that.
struct FurtherTokens {
  int64_t layers = 0;
  std::string embedding;  ///< The name of the table.
  std::function<Node(int64_t layer, Node x, Node embedded)> predict;
};

struct HeadOptions {
  double soft_cap = 0;  ///< Of the logits.
  FurtherTokens further;
};

/// Ends the block with logits and their cross-entropy. No rank ever holds the whole vocabulary.
/// A job that generates has no loss, and only the logits of its last tokens.
Block next_token_loss(const std::string& name, Node x, const HeadOptions& options = {});

/// Ends the block with `project`'s prediction, and then its mean squared error or, in a denoising
/// step, the guided sum of its branches.
Block diffusion_output(Node x, const std::function<Node(Node)>& project);

}  // namespace meshwright
