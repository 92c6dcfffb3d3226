#include "ui/gui/state/edits.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/job/framework.h"

namespace meshwright::gui {
namespace {

std::string order_text(const Layout& layout) {
  std::vector<std::string_view> order;
  for (const Axis axis : used_axes(layout)) order.push_back(name_of(axis));
  return fmt::format("[{}]", fmt::join(order, ", "));
}

void rebalance(Layout& layout, Axis changed, int64_t gpus) {
  std::array takers{Axis::dp_shard, Axis::dp_replicate};
  if (layout.degrees[Axis::dp_shard] == 1 && layout.degrees[Axis::dp_replicate] > 1) {
    std::ranges::reverse(takers);
  }
  for (const Axis taker : takers) {
    const int64_t others = layout.world_size() / layout.degrees[taker];
    if (taker == changed || gpus % others != 0) continue;
    layout.degrees[taker] = gpus / others;
    return;
  }
}

}  // namespace

std::vector<Axis> used_axes(const Layout& layout) {
  std::vector<Axis> axes(layout.order.begin(), layout.order.end());
  std::erase_if(axes, [&](Axis axis) { return layout.degrees[axis] == 1; });
  return axes;
}

Changes change_degree(const Keys& written, const Layout& layout, Axis axis, int64_t degree,
                      int64_t gpus) {
  Layout next = layout;
  next.degrees[axis] = degree;
  if (gpus > 0) rebalance(next, axis, gpus);

  Changes changes{{"layout.num_micro_batches", ""}};
  const auto set = [&](std::string_view key, const auto& value) {
    changes.emplace_back(fmt::format("layout.{}", key), fmt::to_string(value));
  };
  const auto has = [&](std::string_view key) {
    return written.contains(fmt::format("layout.{}", key));
  };
  for (const Axis each : every<Axis>()) {
    if (next.degrees[each] == layout.degrees[each]) continue;
    const bool as_cp = each == Axis::ring && has("cp");
    if (as_cp) set("cp", next.ring());
    if (!as_cp || has("ring")) set(name_of(each), next.degrees[each]);
  }
  if (has("dp")) set("dp", next.dp());
  if (has("sp")) set("sp", next.sp());
  if (has("order")) set("order", order_text(next));
  // Its default depends on whether `dp_shard` is written.
  if (!has("zero")) set("zero", layout.zero);
  if (axis == Axis::pp) set("stage_layers", "");
  if (axis == Axis::pp && degree == 1) {
    set("schedule", "");
    set("virtual_stages", "");
  }
  if (conventions_of(layout.framework).etp_is_tp && layout.etp == layout.tp()) set("etp", "");
  return changes;
}

Changes move_axis(const Layout& layout, Axis axis, Axis target) {
  std::vector<Axis> order = used_axes(layout);
  const auto place = std::ranges::find(order, target) - order.begin();
  std::erase(order, axis);
  order.insert(order.begin() + std::min(place, std::ssize(order)), axis);
  Layout next = layout;
  set_order(next, order);
  return {{"layout.order", order_text(next)}};
}

Changes change_key(const Keys& written, const std::string& key, const std::string& typed) {
  Changes changes{{key, typed}};
  const auto drop = [&](const char* other) { changes.emplace_back(other, ""); };
  const auto chunks = written.find("layout.virtual_stages");
  const bool has_chunks = chunks != written.end() && chunks->second != "1";
  if (key == "layout.micro_batch_size" || key == "workload.global_batch") {
    drop("layout.num_micro_batches");
  } else if (key == "model") {
    drop("layout.stage_layers");
  } else if (key == "layout.virtual_stages") {
    drop("layout.stage_layers");
    drop("layout.schedule");
  } else if (key == "layout.schedule" && has_chunks != (typed == "interleaved")) {
    changes.emplace_back("layout.virtual_stages", has_chunks ? "" : "2");
    drop("layout.stage_layers");
  }
  return changes;
}

int64_t next_degree(int64_t degree, int64_t gpus, int sign) {
  for (int64_t next = std::min(degree + sign, gpus); next >= 1 && next <= gpus; next += sign) {
    if (gpus % next == 0) return next;
  }
  return degree;
}

}  // namespace meshwright::gui
