#pragma once

#include <cstdint>
#include <vector>

#include "planner/cost/cached/summary.h"
#include "planner/lower/schedule.h"

// A lower bound on a layout's time and memory from one layer, without simulating a stage. Where a
// model has several kinds of layer, that is one of the commonest kind, and the others add only the
// least time that any of them takes.
namespace meshwright {

/// One micro-batch through a layer, with its own communication and no other.
struct LayerPass {
  double forward = 0;
  double backward = 0;
  double saved = 0;  ///< Bytes held between the two.
  double head = 0;   ///< The compute of the model's head, both ways.
  double host = 0;   ///< That the host takes to issue the layer, both ways.
  double other = 0;  ///< The least that a layer of another kind takes, both ways.
};

/// The kind that most layers of a model are of.
struct CommonLayers {
  explicit CommonLayers(const Model& model);

  size_t index = 0;  ///< Among the kinds, in their order.
  size_t kinds = 0;
  std::vector<int64_t> before;  ///< By layer, and one more: how many of that kind precede it.
};

/// What a layer's weights and gradients ask for. It is the same for any size of micro-batch.
struct LayerParameterWork {
  double gather_each_pass = 0;
  double scatter_each_pass = 0;
  double gather_once = 0;
  double reduce_once = 0;
  double bytes = 0;      ///< Held throughout the step,
  double gradients = 0;  ///< as are these, unless it has one pass.
};

LayerPass pass_of(const BlockSummary& layer, const Mesh& mesh, Network& network);

/// `state_blocks` are those of the layer's buckets, as indices into `block_table` and `blocks`.
LayerParameterWork parameter_work_of(const std::vector<int32_t>& state_blocks,
                                     const BlockTable& block_table, BlockSummaries blocks,
                                     const Mesh& mesh, Network& network);

LayerPass least_of(const LayerPass& one, const LayerPass& other);

struct LowerBound {
  double seconds = 0;
  double bytes = 0;
};

/// The bound for one schedule and one cut of the model.
class PipelineLowerBound {
 public:
  PipelineLowerBound(const Layout& layout, const Workload& workload, const CommonLayers& common);

  [[nodiscard]] LowerBound of(const LayerPass& pass,
                              const LayerParameterWork& parameter_work = {}) const;

 private:
  /// Each figure counts layers, or passes through one.
  struct StageCounts {
    double before;  ///< That the first micro-batch goes through on its way here.
    double layers;
    double others;  ///< Of other kinds, which no other figure counts.
    double held;    ///< Saved for a backward pass at once.
    /// From the first use of any weights to that of the last; so too from the first complete
    /// gradient to the last.
    double window;
    bool has_head;
  };

  std::vector<StageCounts> stages_;  ///< The ends of each run of like stages.
  double first_chunk_;
  double micro_batches_;
  bool trains_;
  bool drains_;  ///< A stage is idle while the last micro-batch goes back through those before it.
  bool is_listed_;
  bool is_one_pass_;
};

}  // namespace meshwright
