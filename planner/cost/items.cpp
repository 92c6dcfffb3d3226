#include "planner/cost/items.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/ir/op_work.h"

namespace meshwright {
namespace {

/// Bytes that the op at `place` of a body takes or frees, and the op that made them.
struct Allocation {
  size_t place;
  const Op* maker;
  Bytes bytes;
};

struct ItemizedBlock {
  BlockCosts costs;
  EnumTable<Entry, Footprint> footprints;
  EnumTable<Entry, std::vector<Allocation>> allocations;
};

ItemizedBlock itemized(const Block& block, const Gpu& gpu) {
  ItemizedBlock all{op_costs_of(block, gpu)};
  Storage storage(block);
  std::vector<const Op*> makers(block.values.size());
  for (const Body& body : block.bodies.values) {
    for (const Op& op : body) {
      for (const ValueId id : op.outputs) makers[id] = makers[id] != nullptr ? makers[id] : &op;
    }
  }
  for (const Entry entry : every<Entry>()) {
    for (size_t place = 0; const Op& op : block.bodies[entry]) {
      all.footprints[entry].append(all.costs.bodies[entry][place].footprint);
      if (op.kind == OpKind::release) {
        for (const ValueId id : op.inputs) {
          const Op* maker = makers[id] != nullptr ? makers[id] : &op;
          all.allocations[entry].push_back(
              {place, maker, storage.issue({OpKind::release, {id}}, {}).net});
        }
      } else if (const Bytes net = storage.issue(op, work_of(op, block)).net; total(net) != 0) {
        all.allocations[entry].push_back({place, makers[op.outputs.back()], net});
      }
      ++place;
    }
  }
  return all;
}

std::string plural_title(const Block& block) {
  constexpr auto kMarks =
      std::to_array<std::pair<OpKind, const char*>>({{OpKind::delta_rule, "a gated delta net"},
                                                     {OpKind::selective_scan, "a selective scan"},
                                                     {OpKind::grouped_linear, "experts"}});
  std::vector<const char*> marks;
  for (const auto& [kind, words] : kMarks) {
    if (std::ranges::count(block.bodies[Entry::forward], kind, &Op::kind) > 0)
      marks.push_back(words);
  }
  return fmt::format("{}{}{}",
                     block.name.starts_with("a ") ? block.name.substr(2) + "s" : block.name,
                     marks.empty() ? "" : " with ", fmt::join(marks, " and "));
}

std::vector<std::string> unit_titles(const std::vector<Unit>& units) {
  std::vector<std::string> titles;
  titles.reserve(units.size());
  for (const Unit& unit : units) titles.push_back(plural_title(*unit.block));
  for (std::string& title : titles) {
    const auto is_kind_of_it = [&](const std::string& each) {
      return each.starts_with(title + " with ");
    };
    if (std::ranges::any_of(titles, is_kind_of_it)) title.insert(0, "other ");
  }
  for (size_t reader = units.size(); reader-- > 0;) {
    for (const int32_t link : units[reader].links) {
      if (units[link].block->sharded_state && !units[reader].block->sharded_state) {
        titles[link] = titles[reader];
      }
    }
  }
  return titles;
}

class Itemizer {
 public:
  Itemizer(const Role& role, const Gpu& gpu)
      : role_(role), units_(role.code->units), titles_(unit_titles(units_)) {
    for (const Unit& unit : units_) {
      const auto [known, is_new] = blocks_.try_emplace(unit.block.get());
      if (is_new) known->second = itemized(*unit.block, gpu);
      of_unit_.push_back(&known->second);
    }
  }

  std::vector<CostItem> take() {
    // How often each body of each unit runs in the step, and how often before the peak.
    std::vector<EnumTable<Entry, double>> in_step(units_.size());
    auto before_peak = in_step;
    const size_t peak = place_of_peak();
    for_each_invocation([&](size_t place, const Invocation& invocation) {
      ++in_step[invocation.unit][invocation.entry];
      if (place < peak) ++before_peak[invocation.unit][invocation.entry];
      if (place == peak) add_up_to_peak(invocation);
    });
    for (int32_t unit = 0; unit < std::ssize(units_); ++unit) {
      hold(item(unit, kKeptBetweenSteps), of_unit_[unit]->costs.resident, 1);
      for (const Entry entry : every<Entry>()) {
        add_body({unit, entry}, in_step[unit][entry], before_peak[unit][entry]);
      }
    }
    std::vector<CostItem> items;
    items.reserve(items_.size());
    for (auto& [key, each] : items_) items.push_back(std::move(each));
    return items;
  }

 private:
  template <class Visit>
  void for_each_invocation(Visit visit) const {
    size_t place = 0;
    for (const Call& call : role_.schedule) {
      for (const Invocation& each : role_.code->chunks[call.chunk][call.phase])
        visit(place++, each);
    }
  }

  [[nodiscard]] size_t place_of_peak() const {
    size_t peak = 0;
    double allocated = 0;
    double most = 0;
    for_each_invocation([&](size_t place, const Invocation& invocation) {
      const Footprint& footprint = of_unit_[invocation.unit]->footprints[invocation.entry];
      if (allocated + total(footprint.peak) > most) {
        most = allocated + total(footprint.peak);
        peak = place;
      }
      allocated += total(footprint.net);
    });
    return peak;
  }

  void add_body(const Invocation& invocation, double in_step, double before_peak) {
    if (in_step == 0) return;
    const auto [unit, entry] = invocation;
    const ItemizedBlock& block = *of_unit_[unit];
    for (size_t place = 0; const Op& op : units_[unit].block->bodies[entry]) {
      const double seconds = block.costs.bodies[entry][place++].seconds;
      if (seconds > 0) item(unit, op).seconds += in_step * seconds;
    }
    for (const Allocation& each : block.allocations[entry]) {
      hold(item(unit, *each.maker), each.bytes, before_peak);
    }
  }

  void add_up_to_peak(const Invocation& invocation) {
    const auto [unit, entry] = invocation;
    const ItemizedBlock& block = *of_unit_[unit];
    const std::vector<OpCost>& costs = block.costs.bodies[entry];
    size_t last = 0;
    Footprint so_far;
    for (size_t place = 0; place < costs.size(); ++place) {
      const double before = total(so_far.peak);
      so_far.append(costs[place].footprint);
      if (total(so_far.peak) > before) last = place;
    }
    if (total(so_far.peak) == 0) return;
    for (const Allocation& each : block.allocations[entry]) {
      if (each.place < last) hold(item(unit, *each.maker), each.bytes, 1);
    }
    hold(item(unit, units_[unit].block->bodies[entry][last]), costs[last].footprint.peak, 1);
  }

  static void hold(CostItem& into, const Bytes& bytes, double times) {
    for (const Use use : every<Use>()) into.held[use] += times * bytes[use];
  }

  CostItem& item(int32_t unit, std::string_view op, KernelKind kind = KernelKind::other) {
    CostItem& found = items_[{titles_[unit], op}];
    if (found.op.empty()) found = {titles_[unit], std::string(op), kind};
    return found;
  }
  CostItem& item(int32_t unit, const Op& op) {
    return item(unit, op.kind == OpKind::take ? "their input" : name_of(op.kind),
                kernel_kind_of(op.kind));
  }

  const Role& role_;
  const std::vector<Unit>& units_;
  std::vector<std::string> titles_;
  std::map<const Block*, ItemizedBlock> blocks_;
  std::vector<const ItemizedBlock*> of_unit_;
  std::map<std::pair<std::string_view, std::string_view>, CostItem> items_;
};

}  // namespace

std::vector<CostItem> cost_items(const Role& role, const Gpu& gpu) {
  return Itemizer(role, gpu).take();
}

}  // namespace meshwright
