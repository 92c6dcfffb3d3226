#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "planner/job/layout_table.h"
#include "planner/lower/sharding.h"
#include "planner/nn/model_blocks.h"

namespace meshwright {

using SharedBlock = std::shared_ptr<const Block>;

/// The distinct blocks of which all stages of a layout are made. They do not depend on the axis
/// order, the number of micro-batches or where the model is cut.
struct BlockTable {
  /// A block of the model and the blocks that hold its buckets, as indices into `blocks`.
  struct BlockSlots {
    int32_t block = 0;
    std::vector<int32_t> state_blocks;
  };

  /// One instance of a block.
  struct Placed {
    BlockSlots slots;
    int64_t layer = 0;
    const Part* part = nullptr;
  };

  std::vector<SharedBlock> blocks;
  int32_t passes = 0;  ///< So many of the first are those that a micro-batch passes through.
  BlockSlots step, last_step;    ///< The last stage's also has the loss.
  std::vector<Placed> encoders;  ///< In order. They run before the embedding.
  BlockSlots embedding, head;
  /// Only in a pipeline: the ends of its cuts, by how many stages further their receiver is.
  struct Cut {
    int64_t hop;
    BlockSlots receive, send;
  };
  std::vector<Cut> cuts;
  std::map<LayerKind, BlockSlots> layers;
  std::vector<LayerRun> runs;
  /// `layers` are for this share of each chunk. If it is not all, these are for the rest.
  LayerShare leading_layers;
  std::map<LayerKind, BlockSlots> plain_layers;
  bool overlaps = true;  ///< The buckets' traffic runs beside compute.
};

/// Makes the block tables of many layouts of one recipe. It keeps the model's blocks for as long as
/// the layouts split them alike, and all others for good.
class BlockTableMaker {
 public:
  explicit BlockTableMaker(const Recipe& recipe) : job_{recipe} {}

  BlockTable block_table(const Layout& layout);

  /// The first blocks of that block table. The others do not depend on the size of a micro-batch,
  /// on recomputation or on the schedule; how many these are depends on whether all layers
  /// save alike, and on whether the chunks lie in a V.
  std::vector<SharedBlock> passes(const Layout& layout);

  /// Single blocks, with their backward passes in one piece: of every kind of layer, or of the one
  /// at that place. A kind comes twice if the first layers of a chunk save otherwise than the rest.
  std::vector<SharedBlock> layers(const Layout& layout, std::optional<size_t> kind);
  SharedBlock head(const Layout& layout) { return ends(blocks_of(layout), false).second; }

 private:
  struct ParallelBlocks {
    ParallelConfig parallel;
    PartBlocks forward;
    EncoderBlocks forward_encoders;
    std::map<bool, std::pair<SharedBlock, SharedBlock>> ends;  ///< By whether backward is split.
    std::map<std::pair<SavedValues, bool>, std::map<LayerKind, SharedBlock>> layers;
    std::map<std::pair<SavedValues, bool>, std::vector<SharedBlock>> encoders;
    std::map<std::pair<OpKind, int64_t>, SharedBlock> boundaries;  ///< By their op and its hop.
    std::map<const Bucket*, int32_t> bucket_ids;
  };

  ParallelBlocks& blocks_of(const Layout& layout);
  [[nodiscard]] SharedBlock compiled(Block block, const SavedValues& saved, bool splits) const;
  const SharedBlock& layer(ParallelBlocks& blocks, LayerKind kind, const SavedValues& saved,
                           bool splits);
  void add_layers(const Layout& layout, bool splits, bool under_autocast,
                  std::vector<SharedBlock>& all);
  void add_encoders(const Layout& layout, bool splits, std::vector<SharedBlock>& all);
  const std::pair<SharedBlock, SharedBlock>& ends(ParallelBlocks& blocks, bool splits);
  SharedBlock boundary(ParallelBlocks& blocks, OpKind kind, int64_t hop);
  SharedBlock state_block(ParallelBlocks& blocks, const Bucket& bucket, const Sharding& sharding);
  SharedBlock step(const Mesh& mesh, bool computes_loss);

  Job job_;  ///< With the layout that is being lowered.
  std::optional<ParallelBlocks> current_;
  std::map<Bucket, int32_t> bucket_ids_;
  std::map<std::pair<int32_t, Sharding>, SharedBlock> state_blocks_;
  std::array<std::pair<ShardingKey, SharedBlock>, 2> last_steps_;  ///< Without the loss, and with.
};

}  // namespace meshwright
