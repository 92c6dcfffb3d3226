#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/base/spelling.h"
#include "planner/job/actions.h"
#include "planner/job/layout_table.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

void read_order(const Field& field, PartialLayout& layout) {
  const auto items = field.list();
  if (!items) return;
  std::vector<Axis>& order = layout.order.emplace();
  for (const Field& item : *items) {
    const auto index = item.choice(kAxisNames);
    if (!index) continue;
    layout.order_as_written.emplace_back(kAxisNames[*index]);
    for (const Axis axis : axes_named(kAxisNames[*index])) {
      if (std::ranges::find(order, axis) != order.end()) {
        item.reject("input.value", fmt::format("`order` names the axis `{}` twice", name_of(axis)),
                    "name each axis once; `dp` stands for both data axes, `sp` for ring and "
                    "ulysses");
        return;
      }
      order.push_back(axis);
    }
  }
}

/// A list of lists. YAML's aliases can repeat an inner one, so the file's size is no bound.
template <class Read>
auto read_lists(const Field& field, int64_t most, Read read) {
  std::vector<std::vector<decltype(read(field))>> lists;
  int64_t count = 0;
  for (const Field& inner : field.list().value_or(std::vector<Field>{})) {
    const auto items = inner.list();
    if (!items) break;
    count += std::ssize(*items);
    if (count > most) {
      field.reject("input.limit", fmt::format("`{}` has too many items", field.key()),
                   fmt::format("list at most {}", format_count(most)));
      break;
    }
    auto& list = lists.emplace_back();
    for (const Field& item : *items) list.push_back(read(item));
  }
  return lists;
}

std::string read_action(const Field& field) {
  const auto text = field.text();
  if (text && !parse_action(*text)) {
    field.reject("input.value", fmt::format("{} is not an action", quote(*text)),
                 "write F, B, I or W and a micro-batch, as in `F0`, or with the stage in front, "
                 "`2F0`; sends and receives follow from these");
  }
  return text.value_or("");
}

void read_hsdp(const Field& field, PartialLayout& layout) {
  if (!field || field.is_off()) return;
  Section section(field);
  const Hsdp grid{section["replicate"].integer(1, limits::kRanks).value_or(0),
                  section["shard"].integer(1, limits::kRanks).value_or(0)};
  section.reject_unknown_keys();
  layout.hsdp = grid;
}

void reject_both_names(const Field& cp) {
  cp.reject("input.duplicate_key", "`cp` is another name for `ring`, which is written too",
            "keep one of them");
}

void read_groups(const Field& field, PartialLayout& layout) {
  if (!field) return;
  Section section(field);
  for (const std::string_view name : kAxisNames) {
    const Field lists = section[name];
    if (!lists) continue;
    layout.groups[std::string(name)] = read_lists(lists, limits::kRanks, [](const Field& rank) {
      return rank.integer(0, limits::kRanks - 1).value_or(0);
    });
  }
  if (section["cp"] && section["ring"]) reject_both_names(section["cp"]);
  section.reject_unknown_keys();
}

std::optional<LayerShare> read_layer_share(const Field& field) {
  const auto text = field.text();
  if (!text) return std::nullopt;
  const auto share = parse_layer_share(*text);
  if (!share) {
    field.reject(
        "input.value",
        fmt::format("`{}` is {}, which is no share from 0 to 1", field.key(), quote(*text)),
        "give the share of each chunk's layers, as in `0.5` or `1/3`");
  }
  return share;
}

void read_degrees(Section& section, PartialLayout& layout) {
  for (const Axis axis : every<Axis>()) {
    layout.degrees[axis] =
        section[name_of(axis)].integer(1, axis == Axis::pp ? limits::kStages : limits::kRanks);
  }
  if (const auto cp = section["cp"].integer(1, limits::kRanks)) {
    if (layout.degrees[Axis::ring].value_or(*cp) != *cp) reject_both_names(section["cp"]);
    layout.degrees[Axis::ring] = cp;
    layout.ring_as_cp = true;
  }
  layout.dp = section["dp"].integer(1, limits::kRanks);
  layout.sp = section["sp"].integer(1, limits::kRanks);
}

template <class T>
std::optional<T> read_value(const Field& field, const KeyTraits& traits) {
  if constexpr (std::is_same_v<T, bool>) {
    return field.boolean();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return field.integer(traits.least, traits.most);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return field.text();
  } else if constexpr (std::is_same_v<T, LayerShare>) {
    return read_layer_share(field);
  } else if constexpr (std::is_same_v<T, OffloadShare>) {
    if (field.is_off()) return OffloadShare{};
    const auto share = field.is_on() ? LayerShare{} : read_layer_share(field);
    return share ? std::optional(OffloadShare{*share}) : std::nullopt;
  } else if constexpr (std::is_enum_v<T>) {
    const auto index = field.choice(kWrittenNames<T>);
    return index ? std::optional(static_cast<T>(*index)) : std::nullopt;
  } else {
    const auto items = field.list();
    if (!items) return std::nullopt;
    using Item = T::value_type;
    T list;
    for (const Field& item : *items)
      list.push_back(read_value<Item>(item, traits).value_or(Item()));
    return list;
  }
}

template <class T>
void read_key(const LayoutKey<T>& key, const Field& field, PartialLayout& layout) {
  layout.*key.written = read_value<T>(field, key.traits);
}

void read_key(const LayoutKey<Schedule>& key, const Field& field, PartialLayout& layout) {
  if (field.is_list()) layout.actions = read_lists(field, limits::kActions, read_action);
  layout.*key.written =
      field.is_list() ? Schedule::listed : read_value<Schedule>(field, key.traits);
}

void read_key(const LayoutKey<Recompute>& key, const Field& field, PartialLayout& layout) {
  const auto recomputation = read_recomputation(field);
  if (!recomputation) return;
  layout.*key.written = recomputation->mode;
  layout.recompute_modules = recomputation->modules;
}

}  // namespace

PartialLayout read_layout(const Field& field) {
  Section section(field);
  PartialLayout layout;
  read_degrees(section, layout);
  read_order(section["order"], layout);
  read_groups(section["groups"], layout);
  read_hsdp(section["hsdp"], layout);
  for_each_layout_key([&](const auto& key) { read_key(key, section[key.name], layout); });
  section.reject_unknown_keys();
  return layout;
}

}  // namespace meshwright
