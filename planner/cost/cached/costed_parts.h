#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "planner/cluster/network.h"
#include "planner/cost/cached/part_runs.h"
#include "planner/cost/footprint.h"

// What a diffusion pipeline takes besides the steps of its transformer. Parts run one after
// another. Every rank has each of them, and runs it for the samples of its `dp` index, one at a
// time; only `shard_encoders` and `vae_parallel` divide anything.
namespace meshwright {

/// One part of a model, on one rank.
struct PartCost {
  std::string_view name;
  int64_t parameters = 0;
  double flops = 0;    ///< Of all ranks, for one sample. 0 unless `is_only_costed`.
  double seconds = 0;  ///< Of a whole request, or of one step if their number is not given.
  double weights = 0;  ///< The bytes that it keeps between its runs,
  double memory = 0;   ///< and those that it has at its own peak.
  bool is_only_costed = false;
};

/// The bytes of the backbone on a rank.
struct BackboneMemory {
  double resident;  ///< Between steps.
  double peak;
};

/// What the costed parts make of that.
struct PipelinePeak {
  double weights = 0;      ///< Theirs, at the moment of the peak.
  double activations = 0;  ///< Those of `part`.
  double backbone = 0;
  std::string_view part;  ///< That then runs. Empty for the backbone.

  [[nodiscard]] double total() const { return weights + activations + backbone; }
};

/// Of one recipe on one cluster. It keeps what it works out, so each thread needs its own.
class CostedParts {
 public:
  CostedParts(Recipe recipe, Cluster cluster);

  [[nodiscard]] bool empty() const { return !recipe_.model.has_costed_parts(); }

  [[nodiscard]] PipelinePeak peak(const Layout& layout, const BackboneMemory& backbone) const;

  /// What they add to the host's memory, for a rank whose backbone has so much on the GPU between
  /// steps, and so much on the host.
  [[nodiscard]] double on_host(const Layout& layout, double resident, double offloaded) const;

  /// The time that they add to a request, or to a step of training. `resident` is as above.
  double seconds(const Layout& layout, double resident, Network& network) const;

  /// The encoders and the VAE, in the model's order.
  std::vector<PartCost> costs(const Layout& layout, Network& network) const;

  /// The time that `offload_idle` takes to bring that many bytes in, and out again.
  [[nodiscard]] double moving_seconds(const Layout& layout, double bytes) const;

  /// The second transformer's size over the first's, or 0.
  [[nodiscard]] double second_share() const { return second_share_; }

 private:
  struct Sized {
    const CostedPart* part;
    int64_t parameters;
    int64_t gathered;
    bool is_vae;
    bool is_upcast;  ///< Where the framework does that.
  };
  struct OnRank {
    double whole;    ///< The bytes of its weights,
    double weights;  ///< and of those on a rank.
    double working;  ///< What running adds.
    const PartRun* run;
  };

  [[nodiscard]] OnRank on_rank(const Sized& sized, const Layout& layout) const;

  Recipe recipe_;
  Cluster cluster_;
  std::vector<Sized> parts_;
  double second_share_ = 0;
  mutable std::map<std::tuple<const CostedPart*, DType, bool, int64_t>, PartRun> runs_;
};

}  // namespace meshwright
