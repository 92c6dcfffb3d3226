#pragma once

#include <string>
#include <vector>

#include "planner/job/layout.h"
#include "planner/job/runtime.h"

namespace meshwright {

/// What a file of configs/frameworks says besides its rules.
struct Conventions {
  std::vector<AxisOrder> orders;  ///< That it can build, its default first.
  bool takes_any_order = false;
  EnumTable<Axis, bool> zero_axes;  ///< Those over which ZeRO shards, without `hsdp`.
  bool shards_experts_over_replicas = false;
  bool etp_is_tp = false;
  int64_t zero_in_pipeline = 3;           ///< What its FSDP amounts to there.
  std::vector<std::string> tiles_vae_of;  ///< The families for which `vae_tiling` is its default.
  SpMode sp_mode = SpMode::strict;
  /// What it does under that name. Left at `selective`, it is Meshwright's own policy.
  Recomputation selective{Recompute::selective};
  RecomputeModules recompute_modules;  ///< Those that it has a setting for.
  bool fused_norms = false;            ///< As in `Recomputation`.
  bool recomputes_by_count = false;    ///< Each chunk recomputes as many layers as the largest.
  bool overlaps_only_zero = false;  ///< `overlap_dp` does nothing under ZeRO 0, or in a pipeline.
  bool upcasts_vae = true;          ///< It runs a VAE in fp32 if the VAE's own code does.
  Runtime runtime;
};

const Conventions& conventions_of(Framework framework);

struct Findings;

/// That file, for a reader of its other keys.
Field framework_file(Framework framework, Findings& findings);

}  // namespace meshwright
