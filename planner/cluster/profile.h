#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "planner/job/workload.h"
#include "planner/mesh/collective_kind.h"
#include "planner/mesh/mesh.h"

namespace meshwright {

/// An [m, k] matrix times a [k, n] one.
struct GemmTiming {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  double seconds = 0;
};

/// Causal attention over one sample.
struct AttentionTiming {
  int64_t tokens = 0;
  int64_t heads = 0;
  int64_t head_dim = 0;
  double forward_s = 0;
  double backward_s = 0;
};

/// For a pointwise kernel, the bytes that it reads and writes. For a collective, those of the
/// larger of its two buffers, as nccl-tests counts them.
struct SizeTiming {
  int64_t bytes = 0;
  double seconds = 0;
};

/// The part of a cluster that a measurement ran on.
struct Site {
  int64_t gpus = 1;
  int64_t gpus_per_node = 1;
  auto operator<=>(const Site&) const = default;
};

/// One op over sizes, with all groups of one kind running it at once.
struct CollectiveCurve {
  CollectiveKind op = CollectiveKind::all_reduce;
  std::string group;
  Grouping grouping;
  std::vector<SizeTiming> timings;
  std::optional<Site> site;  ///< Unset: the profile's `world_size`, on the cluster's nodes.
};

/// What `calibrate` and nccl-tests measured: times as they were taken, not constants fitted to
/// them, so a saved profile stays true when the cost model changes.
struct Profile {
  std::string device;
  int64_t world_size = 1;
  DType dtype = DType::bf16;
  std::vector<GemmTiming> gemm;
  std::vector<AttentionTiming> attention;  ///< FlashAttention-2.
  std::vector<SizeTiming> memory;
  std::vector<CollectiveCurve> collectives;
  std::vector<GemmTiming> grouped_gemm;          ///< One group's share of a launch for several.
  std::vector<GemmTiming> fp8_gemm;              ///< With one scale a tensor, without the casts.
  std::vector<AttentionTiming> cudnn_attention;  ///< Which stands for `flash3`.
  bool sustained = false;                        ///< Timed under a lasting load, and not in bursts.
};

/// Whether there is a profile, and it is more than logs of collectives.
inline bool times_kernels(const Profile* profile) {
  return profile != nullptr && !profile->memory.empty();
}

/// The stored form. `from_json` throws a `std::exception` that says what is wrong with it.
void to_json(nlohmann::json& json, const Profile& profile);
void from_json(const nlohmann::json& json, Profile& profile);

}  // namespace meshwright
