#include "planner/search/top_k.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "planner/search/margin.h"

namespace meshwright {

bool TopK::Entry::beats(const Entry& other) const {
  return std::tuple(seconds(), bytes(), number) <
         std::tuple(other.seconds(), other.bytes(), other.number);
}

TopK::Kind TopK::kind_of_layout(const Layout& layout) const {
  if (one_mesh_) {
    int64_t modules = 0;
    for (const bool is_listed : layout.recompute_modules.values)
      modules = 2 * modules + (is_listed ? 1 : 0);
    return {layout.zero,
            layout.ring(),
            layout.micro_batch_size,
            layout.virtual_stages,
            static_cast<int64_t>(layout.schedule),
            static_cast<int64_t>(layout.recompute),
            modules,
            layout.recompute_layers.is_all() ? 1 : 0,
            static_cast<int64_t>(layout.offload)};
  }
  return {layout.pp(),
          layout.dp(),
          layout.cfg(),
          layout.sp(),
          layout.tp(),
          layout.ep,
          layout.zero == 3 ? 1 : 0};
}

size_t TopK::band_of(double bytes) const {
  return std::min(kBands - 1, static_cast<size_t>(bytes / budget_ * kBands));
}

bool TopK::could_join_front(double seconds, double bytes) const {
  const auto& best = bands_[band_of(bytes)];
  return seconds <= kSlowest * fastest_.front()->seconds() && (!best || seconds <= best->seconds());
}

bool TopK::could_enter(double seconds, double bytes) const {
  if (bytes > budget_) return false;
  return std::ssize(fastest_) < kept_ || seconds <= fastest_.back()->seconds() ||
         could_join_front(seconds, bytes);
}

bool TopK::could_enter(const Layout& layout, double seconds, double bytes) const {
  if (!could_enter(seconds, bytes)) return false;
  const auto rival = std::ranges::find(fastest_, kind_of_layout(layout), &Entry::kind);
  return rival == fastest_.end() || seconds <= (*rival)->seconds() ||
         could_join_front(seconds, bytes);
}

bool TopK::could_enter(const Layout& layout, double seconds, const Reservation& memory) const {
  if (memory.verdict() == Verdict::fits) return could_enter(layout, seconds, memory.allocated);
  return !has_room() || seconds < fastest_.front()->seconds();
}

void TopK::offer(const Layout& layout, const Cost& cost, int64_t number, bool fills_budget) {
  if (!could_enter(layout, cost.ranked_seconds(), cost.memory)) return;
  add(std::make_shared<const Entry>(
      Entry{{layout, cost}, kind_of_layout(layout), number, fills_budget}));
}

void TopK::add(const std::shared_ptr<const Entry>& entry) {
  if (entry->ranked.cost.memory.verdict() == Verdict::tight) return keep_in(tight_, entry);
  const size_t band = band_of(entry->fills_budget ? budget_ : entry->bytes());
  for (auto& best : bands_ | std::views::drop(band)) {
    if (!best || entry->beats(*best)) best = entry;
  }
  keep_in(fastest_, entry);
}

void TopK::keep_in(Entries& entries, const std::shared_ptr<const Entry>& entry) const {
  if (const auto rival = std::ranges::find(entries, entry->kind, &Entry::kind);
      rival != entries.end()) {
    if (!entry->beats(**rival)) return;
    entries.erase(rival);
  }
  entries.insert(
      std::ranges::find_if(entries, [&](const auto& other) { return entry->beats(*other); }),
      entry);
  if (std::ssize(entries) > kept_) entries.pop_back();
}

void TopK::merge(const TopK& other) {
  for (const auto& entry : other.fastest_) add(entry);
  for (const auto& entry : other.tight_) add(entry);
  for (const auto& entry : other.bands_) {
    if (entry) add(entry);
  }
}

const TopK::Entry& TopK::first_choice() const {
  if (!has_room()) return *tight_.front();
  const auto order = [&](const Entry& entry) {
    return std::tuple(complexity_of(entry.ranked.layout), band_of(entry.bytes()), entry.seconds(),
                      entry.number);
  };
  const Entry* first = fastest_.front().get();
  const auto compare = [&](const std::shared_ptr<const Entry>& entry) {
    const bool ties = entry && entry->seconds() <= (1 + kTie) * fastest_.front()->seconds();
    if (ties && order(*entry) < order(*first)) first = entry.get();
  };
  std::ranges::for_each(fastest_ | std::views::take(kCompared), compare);
  std::ranges::for_each(bands_, compare);
  return *first;
}

std::vector<RankedLayout> TopK::ranked() const {
  if (!has_fit()) return {};
  const Entry& first = first_choice();
  std::vector<RankedLayout> layouts{first.ranked};
  const auto list = [&](const Entry& entry) {
    if (&entry != &first && std::ssize(layouts) < top_) layouts.push_back(entry.ranked);
  };
  // Most of the places go to layouts that are sure to run.
  for (const auto& entry : tight_ | std::views::take(has_room() ? top_ / 3 : top_)) {
    if (!has_room() || entry->seconds() < fastest_.front()->seconds()) list(*entry);
  }
  for (const auto& entry : fastest_) {
    // The first may have won a tie against the fastest of its own kind.
    if (entry->kind != first.kind) list(*entry);
  }
  return layouts;
}

std::vector<RankedLayout> TopK::front() const {
  std::vector<RankedLayout> layouts;
  if (!has_fit()) return layouts;
  layouts.push_back(first_choice().ranked);
  for (const auto& entry : bands_ | std::views::reverse) {
    if (!entry || entry->seconds() > kSlowest * fastest_.front()->seconds()) break;
    const Cost& previous = layouts.back().cost;
    if (entry->ranked.cost.memory.reserved < previous.memory.reserved &&
        entry->seconds() > previous.ranked_seconds())
      layouts.push_back(entry->ranked);
  }
  return layouts;
}

}  // namespace meshwright
