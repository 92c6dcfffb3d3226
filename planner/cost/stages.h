#pragma once

#include <array>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "planner/cost/peak.h"
#include "planner/cost/play.h"
#include "planner/program/palette.h"

// A search costs many layouts that differ in one key or two. What is known of a layout is therefore
// kept in layers, each for all the layouts that share it:
//
//   a pipeline's score    layouts with the same cuts, whose blocks have the same bodies
//   a sharding            those with the same degrees, ZeRO and offload, whose layers all recompute
//                         alike or do not
//   a palette             those that also agree in the micro-batch's size and in recomputation
//
// The threads of a search share the scores. Each keeps its own shardings and palettes.
namespace meshwright {

using SharedSummary = std::shared_ptr<const BlockSummary>;

struct ShardingSummary {
  struct Ordered {
    Mesh mesh;
    std::vector<TimedBlock> blocks;
    std::map<const UpkeepScore*, UpkeepTime> upkeeps;
  };
  Palette palette;                      ///< The blocks of its passes are null.
  std::vector<SharedSummary> blocks;    ///< Those after them.
  std::map<LayerShare, int32_t> forms;  ///< By `recompute_layers`.
  std::map<const UpkeepScore*, UpkeepFootprint<double>> footprints;
  std::map<AxisOrder, Ordered> orders;
};

struct PaletteSummary {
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
  std::shared_ptr<PaletteSummary> palette;
  const PipelineScore* score;
  SteadyState step;
};

/// Summarises and plays the stages of layouts of one recipe on one GPU.
class Stages {
 public:
  Stages(const Recipe& recipe, const Gpu& gpu);

  /// Before either is used: the two will keep their scores and timetables together.
  void share_with(const Stages& same_recipe) {
    scores_ = same_recipe.scores_;
    timetables_ = same_recipe.timetables_;
  }

  std::vector<SharedSummary> layers(const Layout& layout);
  SharedSummary head(const Layout& layout) { return summarizer_.summarize(palettes_.head(layout)); }
  std::shared_ptr<PaletteSummary> palette(const Layout& layout);
  StageSummaries summarize(const Layout& layout);

  /// By stage. They last until the next call.
  std::span<const StageTime* const> play(const StageSummaries& stages, const Layout& layout,
                                         Network& network);
  /// Of the layout that was played last.
  Spending spending(Score score, Phase phase) { return player_.spending(score, phase); }

 private:
  using ShardingKey =
      std::tuple<Degrees, int64_t, bool, int64_t, int64_t, SpMode, Offload, bool, int64_t,
                 Framework, std::shared_ptr<const Seating>, std::vector<std::string>, bool>;

  std::shared_ptr<ShardingSummary> sharding_of(const Layout& layout);
  const PaletteSummary::Ordered& ordered(PaletteSummary& palette, const Layout& layout,
                                         Network& network);

  Recipe recipe_;
  PaletteMaker palettes_;
  Summarizer summarizer_;
  std::shared_ptr<Scores> scores_ = std::make_shared<Scores>();
  std::shared_ptr<Timetables> timetables_ = std::make_shared<Timetables>();
  Player player_;
  std::map<ShardingKey, std::shared_ptr<ShardingSummary>> shardings_;
  size_t kept_ = 0;  ///< The shardings and their orders.
  /// The last one, by whether backward is split, `recompute`, and whether that covers all layers: a
  /// search goes through its pipelines in a row.
  std::array<EnumTable<Recompute, std::array<std::shared_ptr<PaletteSummary>, 2>>, 2>
      last_palettes_;
  std::vector<StageTime> distinct_times_;
  std::vector<const StageTime*> times_;
};

/// The bytes that one rank of a stage has allocated at its peak.
double total_peak(const StageSummaries& stages, int64_t stage);
Bytes peak_by_use(const StageSummaries& stages, int64_t stage);

}  // namespace meshwright
