#pragma once

#include <array>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "planner/cost/cached/peak.h"
#include "planner/cost/cached/stream_simulator.h"
#include "planner/job/layout_table.h"
#include "planner/lower/block_table.h"

// A search costs many layouts that differ in one key or two. What is known of a layout is therefore
// kept in layers, each for all the layouts that share it:
//
//   invocation lists   layouts with the same cuts, whose blocks have the same bodies
//   a sharding         those with one `sharding_key`, whose layers all recompute alike or do not
//   a block table      those with one `blocks_key`
//
// The threads of a search share the invocation lists. Each keeps its own shardings and block
// tables.
namespace meshwright {

using SharedSummary = std::shared_ptr<const BlockSummary>;

struct ShardingSummary {
  struct Ordered {
    Mesh mesh;
    std::vector<TimedBlock> blocks;
    std::map<const ParameterWorkInvocations*, ParameterWorkTime> parameter_works;
  };
  BlockTable block_table;               ///< The blocks of its passes are null.
  std::vector<SharedSummary> blocks;    ///< Those after them.
  std::map<LayerShare, int32_t> forms;  ///< By `leading_share`.
  std::map<const ParameterWorkInvocations*, ParameterWorkFootprint<double>> footprints;
  std::map<AxisOrder, Ordered> orders;
};

struct BlockTableSummary {
  struct Ordered {
    std::vector<TimedBlock> passes;
    std::vector<const TimedBlock*> blocks;  ///< By slot.
    ShardingSummary::Ordered* sharding;
  };
  Layout layout;  ///< One of those that share it.
  std::shared_ptr<ShardingSummary> sharding;
  std::vector<SharedSummary> passes;
  std::vector<const BlockSummary*> blocks;  ///< By slot.
  std::map<AxisOrder, Ordered> orders;
};

/// All of a layout's cost that holds for any axis order. It lives no longer than its `Stages`.
struct StageSummaries {
  std::shared_ptr<BlockTableSummary> block_table;
  const PipelineInvocations* invocations;
  SteadyState step;
};

/// Summarises and simulates the stages of layouts of one recipe on one GPU.
class Stages {
 public:
  Stages(const Recipe& recipe, const Gpu& gpu);

  /// Before either is used: the two will keep their invocation lists and schedule graphs together.
  void share_with(const Stages& same_recipe) {
    invocation_lists_ = same_recipe.invocation_lists_;
    schedule_graphs_ = same_recipe.schedule_graphs_;
  }

  std::vector<SharedSummary> layers(const Layout& layout, std::optional<size_t> kind = {});
  SharedSummary head(const Layout& layout) {
    return summarizer_.summarize(block_tables_.head(layout));
  }
  std::shared_ptr<BlockTableSummary> block_table(const Layout& layout);
  StageSummaries summarize(const Layout& layout);

  /// By stage. They last until the next call.
  std::span<const StageTime* const> simulate(const StageSummaries& stages, const Layout& layout,
                                             Network& network);
  /// Of the layout that was simulated last.
  TimeBreakdown breakdown(InvocationList invocations, Phase phase) {
    return simulator_.breakdown(invocations, phase);
  }

 private:
  std::shared_ptr<ShardingSummary> sharding_of(const Layout& layout);
  const BlockTableSummary::Ordered& ordered(BlockTableSummary& block_table, const Layout& layout,
                                            Network& network);

  Recipe recipe_;
  BlockTableMaker block_tables_;
  Summarizer summarizer_;
  std::shared_ptr<InvocationLists> invocation_lists_ = std::make_shared<InvocationLists>();
  std::shared_ptr<ScheduleGraphs> schedule_graphs_ = std::make_shared<ScheduleGraphs>();
  StreamSimulator simulator_;
  /// Also by whether all layers save alike, and whether the chunks lie in a V.
  std::map<std::tuple<ShardingKey, bool, bool>, std::shared_ptr<ShardingSummary>> shardings_;
  size_t kept_ = 0;  ///< The shardings and their orders.
  /// The last one, by whether backward is split or lies in a V, `recompute`, and whether that
  /// covers all layers: a search goes through its pipelines in a row.
  std::array<EnumTable<Recompute, std::array<std::shared_ptr<BlockTableSummary>, 2>>, 3>
      last_block_tables_;
  std::vector<StageTime> distinct_times_;
  std::vector<const StageTime*> times_;
};

/// The bytes that one rank of a stage has allocated at its peak.
double total_peak(const StageSummaries& stages, int64_t stage);
Bytes peak_by_use(const StageSummaries& stages, int64_t stage);
/// Those that it holds for the whole step,
double lasting_bytes(const StageSummaries& stages, int64_t stage);
/// and those that it keeps between steps.
Bytes resident_by_use(const StageSummaries& stages, int64_t stage);

}  // namespace meshwright
