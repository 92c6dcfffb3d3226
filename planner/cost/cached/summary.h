#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "planner/cost/kernel_kind.h"
#include "planner/cost/op_costs.h"
#include "planner/cost/streams.h"
#include "planner/lower/block_table.h"

namespace meshwright {

struct BodySummary {
  std::vector<SyncPoint> sync_points;
  Segment after;       ///< Since the last sync point.
  double compute = 0;  ///< In all.
  KernelSeconds kernels;
  Footprint footprint;
  /// It has sync points, and waits for all that it starts, on streams that no bucket uses.
  bool is_closed = false;
};

/// A block with its kernels timed and merged. It holds for any axis order, which only changes how
/// long the collectives take.
struct BlockSummary {
  EnumTable<Entry, BodySummary> bodies;
  EnumTable<Entry, FootprintOf<double>> totals;  ///< Of their footprints.
  std::vector<CollectiveCall> collectives;       ///< The distinct ones.
  int32_t open_handles = 0;
  size_t most_sync_points = 0;  ///< In one body.
  Bytes resident;
  double largest = 0;  ///< As `largest_tensor`.
  double on_host = 0;  ///< The bytes that a unit keeps there: for a layer, of each pass in flight.
};

BlockSummary summary_of(const Block& block, const Gpu& gpu);

/// Summarises blocks for one GPU, and remembers the results for as long as the blocks live.
class Summarizer {
 public:
  explicit Summarizer(Gpu gpu) : gpu_(std::move(gpu)) {}

  std::shared_ptr<const BlockSummary> summarize(const SharedBlock& block);

 private:
  struct Made {
    std::weak_ptr<const Block> block;
    std::shared_ptr<const BlockSummary> summary;
  };

  Gpu gpu_;
  std::unordered_map<const Block*, Made> made_;
  size_t sweep_at_ = 0;  ///< The size at which to drop those of blocks that are gone.
};

/// The summaries of a block table's blocks, by slot.
using BlockSummaries = std::span<const BlockSummary* const>;

}  // namespace meshwright
