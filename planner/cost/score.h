#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <shared_mutex>
#include <span>
#include <tuple>
#include <vector>

#include "planner/cost/timetable.h"
#include "planner/program/outline.h"

// The routines of a pipeline, with nothing left in them but what their cost depends on. Equal ones
// are stored once, so what is worked out for one serves all.
namespace meshwright {

/// An invocation.
struct Note {
  int32_t bucket;  ///< Among those of its chunk or its stage; 0 if the block holds none.
  int16_t slot;    ///< In the palette.
  Entry entry;
  auto operator<=>(const Note&) const = default;
};

using Score = std::span<const Note>;

/// What a stage does for its buckets outside the passes. It is the same for any size of
/// micro-batch, any recomputation and any number of chunks.
struct UpkeepScore {
  std::vector<int16_t> holders;  ///< The slot of each bucket.
  std::vector<Note> begin;
  std::vector<Note> finish;
  auto operator<=>(const UpkeepScore&) const = default;
};

struct StageScore {
  struct Chunk {
    int32_t passes;  ///< Chunks with the same code share theirs.
    int32_t first_bucket;
  };
  const UpkeepScore* upkeep;
  std::vector<EnumTable<Phase, Score>> passes;  ///< Without `begin` and `finish`.
  std::vector<Chunk> chunks;

  /// `index` is into `passes`.
  [[nodiscard]] Score of(int32_t index, Phase phase) const {
    if (phase == Phase::begin) return upkeep->begin;
    return phase == Phase::finish ? upkeep->finish : passes[index][phase];
  }
};

struct PipelineScore {
  std::vector<StageScore> distinct;
  std::vector<int32_t> by_stage;
  RunEnds run_ends;

  [[nodiscard]] const StageScore& of(int64_t stage) const { return distinct[by_stage[stage]]; }
};

/// The scores of one recipe, and their notes. Threads may share it.
class Scores {
 public:
  /// The same number for palettes whose blocks have the same bodies.
  int32_t form(const Palette& palette);

  /// Null until it is added.
  const PipelineScore* find(int32_t form, const Layout& layout);
  const PipelineScore* add(int32_t form, const Layout& layout, const Outlines& outlines,
                           const Palette& palette);

 private:
  /// The form, whether backward is split, `pp` and `stage_layers`.
  using Key = std::tuple<int32_t, bool, int64_t, std::vector<int64_t>>;

  PipelineScore write(const Outlines& outlines, const Palette& palette);
  StageScore write(const Outline& outline, const Palette& palette);

  std::shared_mutex mutex_;
  std::map<std::vector<uint32_t>, int32_t> forms_;
  std::map<Key, PipelineScore, std::less<>> pipelines_;
  std::set<std::vector<Note>> passes_;
  std::set<UpkeepScore> upkeeps_;
};

}  // namespace meshwright
