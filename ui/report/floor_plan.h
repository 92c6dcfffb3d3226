#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/base/diagnostic.h"
#include "planner/cluster/cluster.h"
#include "ui/report/picture.h"

namespace meshwright::report {

/// In units of the distance between two GPUs of a node.
struct Box {
  float x = 0;
  float y = 0;
  float width = 0;
  float height = 0;
};

/// The strips for the labels of a node and of a bay.
inline constexpr float kNodeHeader = 0.36F;
inline constexpr float kBayHeader = 0.05F;  ///< As a share of the bay's height.

/// Where the hardware is drawn: GPUs in nodes, and nodes in bays.
struct FloorPlan {
  Box whole;
  std::vector<Box> gpus;  ///< By rank.
  /// For a distant view, in which gaps would only shimmer: the GPUs, stretched to fill their bay.
  std::vector<Box> tiles;
  std::vector<Box> nodes;
  /// The nodes of each leaf switch, or else of each NVLink domain. Empty on a flat fabric.
  std::vector<Box> bays;
  std::string bay_name;
};

/// Lays out at most `most_gpus`, as large as they can be in a frame `aspect` times as wide as high.
FloorPlan floor_plan_of(const Cluster& cluster, float aspect, int64_t most_gpus);

/// `gpus` are those of a floor, or its tiles.
std::optional<Rank> gpu_at(std::span<const Box> gpus, float x, float y);

/// `64 nodes of 8 GPUs, on one non-blocking fabric`
std::string describe_floor(const Picture& picture, const FloorPlan& floor);

}  // namespace meshwright::report
