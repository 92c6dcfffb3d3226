#include "ui/report/floor_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <fmt/format.h>

#include "planner/base/quantity.h"

namespace meshwright::report {
namespace {

constexpr float kGpuGap = 0.1F;
constexpr float kNodePadding = 0.14F;
constexpr float kNodeGap = 0.3F;

/// Equal cells, row by row.
struct Grid {
  int64_t count;
  int64_t columns;
  float cell_width;
  float cell_height;
  float gap;

  [[nodiscard]] float width() const { return columns * (cell_width + gap) - gap; }
  [[nodiscard]] float height() const {
    return ceil_div(count, columns) * (cell_height + gap) - gap;
  }
  [[nodiscard]] Box cell(int64_t index, float left, float top) const {
    const int64_t row = index / columns;
    return {left + index % columns * (cell_width + gap), top + row * (cell_height + gap),
            cell_width, cell_height};
  }
};

/// Rows that are a power of two long, or divide the count, keep the groups of a mesh in line.
std::vector<int64_t> column_choices(int64_t count) {
  std::vector<int64_t> choices;
  for (int64_t columns = 1; columns <= count; ++columns) {
    if (count % columns == 0 || std::has_single_bit(static_cast<uint64_t>(columns))) {
      choices.push_back(columns);
    }
  }
  return choices;
}

struct Grids {
  Grid gpus;
  Grid nodes;
  Grid bays;
  float bay_header;
};

Grids best_grids(int64_t per_node, int64_t per_bay, int64_t bays, bool framed, float aspect) {
  Grids best{};
  float best_scale = 0;
  for (const int64_t gpu_columns : column_choices(per_node)) {
    if (gpu_columns * gpu_columns < per_node) continue;  // A node lies flat.
    const Grid gpus{per_node, gpu_columns, 1 - kGpuGap, 1 - kGpuGap, kGpuGap};
    for (const int64_t node_columns : column_choices(per_bay)) {
      const Grid nodes{per_bay, node_columns, gpus.width() + 2 * kNodePadding,
                       gpus.height() + kNodeHeader + kNodePadding, kNodeGap};
      const float padding = framed ? kNodeGap : 0;
      const float header = framed ? std::max(0.6F, kBayHeader * nodes.height()) : 0;
      for (const int64_t bay_columns : column_choices(bays)) {
        const Grid all{bays, bay_columns, nodes.width() + 2 * padding,
                       nodes.height() + header + padding, 3 * kNodeGap};
        const float scale = std::min(aspect / all.width(), 1 / all.height());
        if (scale <= best_scale) continue;
        best_scale = scale;
        best = {gpus, nodes, all, header};
      }
    }
  }
  return best;
}

}  // namespace

FloorPlan floor_plan_of(const Cluster& cluster, float aspect, int64_t most_gpus) {
  const int64_t gpus = std::min(cluster.gpus, most_gpus);
  const int64_t per_node = std::min(cluster.gpus_per_node, gpus);
  const int64_t nodes = ceil_div(gpus, per_node);
  FloorPlan floor;
  int64_t per_bay = nodes;
  if (cluster.nodes_per_switch > 0) {
    floor.bay_name = "leaf switch";
    per_bay = std::min(cluster.nodes_per_switch, nodes);
  } else if (cluster.nvlink_domain > cluster.gpus_per_node) {
    floor.bay_name = "NVLink domain";
    per_bay = std::min(cluster.nvlink_domain / cluster.gpus_per_node, nodes);
  }
  const bool framed = !floor.bay_name.empty();
  const Grids grids = best_grids(per_node, per_bay, ceil_div(nodes, per_bay), framed,
                                 std::clamp(aspect, 0.1F, 10.0F));
  floor.whole = {0, 0, grids.bays.width(), grids.bays.height()};
  const Grid tiles{
      per_node, grids.gpus.columns, (grids.nodes.cell_width + kNodeGap) / grids.gpus.columns,
      (grids.nodes.cell_height + kNodeGap) / ceil_div(per_node, grids.gpus.columns), 0};
  for (int64_t node = 0; node < nodes; ++node) {
    const Box bay = grids.bays.cell(node / per_bay, 0, 0);
    if (framed && node % per_bay == 0) floor.bays.push_back(bay);
    const Box& box = floor.nodes.emplace_back(grids.nodes.cell(
        node % per_bay, bay.x + (framed ? kNodeGap : 0), bay.y + grids.bay_header));
    for (int64_t gpu = 0; gpu < std::min(per_node, gpus - node * per_node); ++gpu) {
      floor.gpus.push_back(grids.gpus.cell(gpu, box.x + kNodePadding, box.y + kNodeHeader));
      floor.tiles.push_back(tiles.cell(gpu, box.x - kNodeGap / 2, box.y - kNodeGap / 2));
    }
  }
  return floor;
}

std::optional<Rank> gpu_at(std::span<const Box> gpus, float x, float y) {
  // The gaps count too, so that a pointer does not flicker on its way across a node.
  const auto found = std::ranges::find_if(gpus, [&](const Box& box) {
    return std::abs(x - box.x - box.width / 2) <= (box.width + kGpuGap) / 2 &&
           std::abs(y - box.y - box.height / 2) <= (box.height + kGpuGap) / 2;
  });
  if (found == gpus.end()) return std::nullopt;
  return found - gpus.begin();
}

std::string describe_floor(const Picture& picture, const FloorPlan& floor) {
  const Cluster& cluster = picture.cluster;
  if (const auto& real = picture.plan.cluster; real && real->gpus < cluster.gpus) {
    return fmt::format("{} for {}; those without one are dark orange",
                       format_count(real->gpus, "GPU"), format_count(cluster.gpus, "rank"));
  }
  std::string text =
      fmt::format("{} of {}", format_count(cluster.nodes(), "node"),
                  format_count(std::min(cluster.gpus, cluster.gpus_per_node), "GPU"));
  if (!picture.plan.cluster) {
    text = "No cluster is given, so this is drawn as " + text;
  } else if (!floor.bays.empty()) {
    text += ", framed by " + floor.bay_name;
  } else if (cluster.nodes() > 1) {
    text += " on one non-blocking fabric";
  }
  if (std::ssize(floor.gpus) < cluster.gpus) {
    text += fmt::format("; the first {} are drawn", format_count(std::ssize(floor.gpus), "GPU"));
  }
  return text;
}

}  // namespace meshwright::report
