#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "planner/models/blocks.h"
#include "planner/program/sharding.h"

namespace meshwright {

using SharedBlock = std::shared_ptr<const Block>;

/// The distinct blocks of which all stages of a layout are made. They do not depend on the axis
/// order, the number of micro-batches or where the model is cut.
struct Palette {
  /// A block of the model and the blocks that hold its buckets, as indices into `blocks`.
  struct Piece {
    int32_t block = 0;
    std::vector<int32_t> holders;
  };

  std::vector<SharedBlock> blocks;
  int32_t passes = 0;     ///< So many of the first are those that a micro-batch passes through.
  Piece step, last_step;  ///< The last stage's also has the loss.
  Piece embedding, head;
  /// Only in a pipeline. Between chunks it wraps round, from the last stage to the first.
  Piece from_previous, to_next, from_last, to_first;
  std::map<LayerKind, Piece> layers;
  /// `layers` are for this share of each chunk. If it is not all, these are for the rest.
  LayerShare recompute_layers;
  std::map<LayerKind, Piece> plain_layers;
  bool overlaps = true;  ///< The buckets' traffic runs beside compute.
};

/// Makes the palettes of many layouts of one recipe. It keeps the model's blocks for as long as the
/// layouts split them alike, and all others for good.
class PaletteMaker {
 public:
  explicit PaletteMaker(const Recipe& recipe) : job_{recipe} {}

  Palette palette(const Layout& layout);

  /// The first blocks of that palette. The others do not depend on the size of a micro-batch, on
  /// recomputation or on the schedule; how many these are depends on whether all layers recompute.
  std::vector<SharedBlock> passes(const Layout& layout);

  /// Single blocks, with their backward passes in one piece.
  std::vector<SharedBlock> layers(const Layout& layout);
  SharedBlock head(const Layout& layout) { return ends(blocks_of(layout), false).second; }

 private:
  struct SplitBlocks {
    Split split;
    ModelBlocks forward;
    std::map<bool, std::pair<SharedBlock, SharedBlock>> ends;  ///< By whether backward is split.
    std::map<std::pair<Recomputation, bool>, std::map<LayerKind, SharedBlock>> layers;
    std::map<std::pair<OpKind, int64_t>, SharedBlock> boundaries;  ///< By their op and its hop.
    std::map<const Bucket*, int32_t> bucket_ids;
  };

  SplitBlocks& blocks_of(const Layout& layout);
  [[nodiscard]] SharedBlock compiled(Block block, const Recomputation& redone, bool splits) const;
  const std::map<LayerKind, SharedBlock>& layers(SplitBlocks& blocks, const Recomputation& redone,
                                                 bool splits);
  void add_layers(const Layout& layout, bool splits, std::vector<SharedBlock>& all);
  const std::pair<SharedBlock, SharedBlock>& ends(SplitBlocks& blocks, bool splits);
  SharedBlock boundary(SplitBlocks& blocks, OpKind kind, int64_t hop);
  SharedBlock holder(SplitBlocks& blocks, const Bucket& bucket, const Sharding& sharding);
  SharedBlock step(const Mesh& mesh, bool computes_loss);

  Job job_;  ///< With the layout that is being lowered.
  std::optional<SplitBlocks> current_;
  std::map<Bucket, int32_t> bucket_ids_;
  std::map<std::pair<int32_t, Sharding>, SharedBlock> holders_;
  std::map<std::tuple<std::array<int64_t, kCount<Axis> + 4>, SpMode, bool>, SharedBlock> steps_;
};

}  // namespace meshwright
