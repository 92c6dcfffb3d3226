#pragma once

#include <string_view>

#include "planner/ir/block.h"
#include "planner/job/layout.h"
#include "planner/job/runtime.h"
#include "planner/nn/blocks.h"

// The runtime passes that say how much of a block's values the user's stack keeps. They change
// memory alone. tests/frameworks/test_memory.py holds them against the real code.
namespace meshwright {

/// What unfused ops save, and the dense gradient of a tied embedding.
void keep_eager_results(Block& block);

/// Of a layer whose trained weights are in fp32, and cast for each product.
void keep_autocast_copies(Block& block, const Runtime& runtime);

/// Of a head that runs forward and backward on one piece of its tokens at a time, as under
/// torchtitan's ChunkedLossWrapper.
void keep_one_chunk_of_logits(Block& block, const Runtime& runtime);

/// Both branches of guidance are lowered as one batch. If the framework runs them one after the
/// other for that family, it holds only half of that.
void keep_one_branch(PartBlocks& blocks, Framework framework, std::string_view family);

}  // namespace meshwright
