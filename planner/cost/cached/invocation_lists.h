#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <shared_mutex>
#include <span>
#include <tuple>
#include <vector>

#include "planner/cost/cached/schedule_graph.h"
#include "planner/job/layout_table.h"
#include "planner/lower/stage_template.h"

// The routines of a pipeline, with nothing left in them but what their cost depends on. Equal ones
// are stored once, so what is worked out for one serves all.
namespace meshwright {

/// An invocation.
struct SlotInvocation {
  int32_t bucket;  ///< Among those of its chunk or its stage; 0 if the block holds none.
  int16_t slot;    ///< In the block table.
  Entry entry;
  auto operator<=>(const SlotInvocation&) const = default;
};

using InvocationList = std::span<const SlotInvocation>;

/// What a stage does for its buckets outside the passes. It is the same for any size of
/// micro-batch, any recomputation and any number of chunks.
struct ParameterWorkInvocations {
  std::vector<int16_t> state_blocks;  ///< The slot of each bucket.
  std::vector<SlotInvocation> begin;
  std::vector<SlotInvocation> finish;
  auto operator<=>(const ParameterWorkInvocations&) const = default;
};

struct StageInvocations {
  struct Chunk {
    int32_t passes;  ///< Chunks with the same code share theirs.
    int32_t first_bucket;
  };
  const ParameterWorkInvocations* parameter_work;
  std::vector<EnumTable<Phase, InvocationList>> passes;  ///< Without `begin` and `finish`.
  std::vector<Chunk> chunks;

  /// `index` is into `passes`.
  [[nodiscard]] InvocationList of(int32_t index, Phase phase) const {
    if (phase == Phase::begin) return parameter_work->begin;
    return phase == Phase::finish ? parameter_work->finish : passes[index][phase];
  }
};

struct PipelineInvocations {
  std::vector<StageInvocations> distinct;
  std::vector<int32_t> by_stage;
  RunEnds run_ends;

  [[nodiscard]] const StageInvocations& of(int64_t stage) const {
    return distinct[by_stage[stage]];
  }
};

/// The invocation lists of one recipe. Threads may share it.
class InvocationLists {
 public:
  /// The same number for block tables whose blocks have the same bodies.
  int32_t form(const BlockTable& block_table);

  /// Null until it is added.
  const PipelineInvocations* find(int32_t form, const Layout& layout);
  const PipelineInvocations* add(int32_t form, const Layout& layout,
                                 const StageTemplates& stage_templates,
                                 const BlockTable& block_table);

 private:
  /// The form, whether backward is split, whether there is one pass, `pp`, and the keys that cut
  /// the model.
  using Key = std::tuple<int32_t, bool, bool, int64_t, StagesKey>;

  PipelineInvocations write(const StageTemplates& stage_templates, const BlockTable& block_table);
  StageInvocations write(const StageTemplate& stage_template, const BlockTable& block_table);

  std::shared_mutex mutex_;
  std::map<std::vector<uint32_t>, int32_t> forms_;
  std::map<Key, PipelineInvocations, std::less<>> pipelines_;
  std::set<std::vector<SlotInvocation>> passes_;
  std::set<ParameterWorkInvocations> parameter_works_;
};

}  // namespace meshwright
