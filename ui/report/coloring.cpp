#include "ui/report/coloring.h"

#include <algorithm>
#include <unordered_map>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/mesh/wiring_values.h"
#include "ui/report/breakdown.h"
#include "ui/report/text.h"

namespace meshwright::report {
namespace {

constexpr int64_t kScaleSteps = 32;

std::vector<Rgb> ramp_of(int64_t steps) {
  std::vector<Rgb> scale(steps);
  for (int64_t i = 0; i < steps; ++i) scale[i] = ramp(static_cast<double>(i) / (steps - 1));
  return scale;
}

/// A few numbers get a colour each. Many get a ramp, on which every second is darker, so that
/// neighbours stay apart.
Rgb color_of_number(int64_t number, int64_t count) {
  if (number < 0 || number >= count) return kAlarm;
  if (count <= std::ssize(kCategories)) return category(number);
  return mix(ramp(static_cast<double>(number) / (count - 1)), 0, number % 2 == 0 ? 0 : 0.18);
}

template <class Number>
Paint paint_numbers(int64_t ranks, int64_t count, std::string caption, Number number_of) {
  Paint paint{
      .caption = std::move(caption), .low = "0", .high = count > 1 ? format_count(count - 1) : ""};
  if (count > kScaleSteps) {
    paint.scale = ramp_of(kScaleSteps);
  } else {
    for (int64_t i = 0; i < count; ++i) paint.scale.push_back(color_of_number(i, count));
  }
  for (Rank rank = 0; rank < ranks; ++rank) {
    paint.ranks.push_back(color_of_number(number_of(rank), count));
  }
  return paint;
}

Paint paint_memory(const Picture& picture, int64_t ranks) {
  const std::vector<Memory>& stages = picture.explanation.value().stages;
  Paint paint{.caption = "Memory reserved at the peak. A GPU that overflows is orange-red.",
              .scale = ramp_of(kScaleSteps),
              .low = "0",
              .high = cli::bytes(stages.front().available)};
  for (Rank rank = 0; rank < ranks; ++rank) {
    const Memory& memory = stages[picture.mesh[Group::pp].index_of(rank)];
    paint.ranks.push_back(memory.fits() ? ramp(memory.reserved / memory.available) : kAlarm);
  }
  return paint;
}

Paint paint_members(const Mesh& mesh, Group group, int64_t ranks) {
  const int64_t groups = mesh.world_size() / mesh[group].size();
  Paint paint{.caption =
                  fmt::format("{} of {}. The ranks of a group share a colour{}.",
                              format_count(groups, fmt::format("{} group", name_of(group))),
                              format_count(mesh[group].size(), "rank"),
                              groups > std::ssize(kCategories) ? ", and the colours repeat" : "")};
  std::unordered_map<Rank, int64_t> numbers;
  for (Rank rank = 0; rank < ranks; ++rank) {
    const auto entry = numbers.try_emplace(mesh[group].member(rank, 0), std::ssize(numbers)).first;
    paint.ranks.push_back(category(entry->second));
  }
  return paint;
}

}  // namespace

std::vector<Coloring> colorings_of(const Picture& picture) {
  std::vector<Coloring> colorings;
  const bool splits_data = picture.explanation && picture.plan.model && picture.layout.dp() > 1;
  const std::vector<Group> groups = distinct_groups(picture);
  if (picture.layout.pp() > 1 || groups.empty()) colorings.push_back({Coloring::stage});
  if (splits_data) colorings.push_back({Coloring::data_shard});
  for (const Group group : groups) colorings.push_back({Coloring::members, group});
  if (picture.explanation) colorings.push_back({Coloring::memory});
  return colorings;
}

std::string label_of(const Coloring& coloring) {
  constexpr auto kLabels = names("stage", "data shard", "memory");
  return std::string(coloring.kind == Coloring::members ? name_of(coloring.group)
                                                        : kLabels[coloring.kind]);
}

std::vector<PeerGroup> peer_groups(const Picture& picture, const Coloring& coloring) {
  if (coloring.kind == Coloring::members) return {{coloring.group}};
  std::vector<PeerGroup> groups;
  for (const Group group : distinct_groups(picture)) {
    if (is_axis(group)) groups.push_back({group, color_of(group)});
  }
  return groups;
}

Paint paint_of(const Picture& picture, const Coloring& coloring, int64_t most_ranks) {
  const Mesh& mesh = picture.mesh;
  const int64_t ranks = std::min(mesh.world_size(), most_ranks);
  const auto wired = [&](Wired key, Rank rank) {
    return value_on(picture.plan.wiring, key, mesh, rank);
  };
  switch (coloring.kind) {
    case Coloring::stage:
      return paint_numbers(ranks, picture.layout.pp(),
                           "The pipeline stage. Ranks of one colour hold the same layers.",
                           [&](Rank rank) { return mesh[Group::pp].index_of(rank); });
    case Coloring::data_shard:
      return paint_numbers(ranks, std::max<int64_t>(1, wired(Wired::data_world, 0)),
                           "The shard of the data set. Ranks of one colour read the same samples.",
                           [&](Rank rank) { return wired(Wired::data_rank, rank); });
    case Coloring::memory: return paint_memory(picture, ranks);
    default: return paint_members(mesh, coloring.group, ranks);
  }
}

}  // namespace meshwright::report
