#include "planner/search/top_k.h"

#include <algorithm>
#include <ranges>
#include <tuple>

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
  return std::ssize(fastest_) < top_ || seconds <= fastest_.back()->seconds() ||
         could_join_front(seconds, bytes);
}

bool TopK::could_enter(const Layout& layout, double seconds, double bytes) const {
  if (!could_enter(seconds, bytes)) return false;
  const auto rival = std::ranges::find(fastest_, kind_of_layout(layout), &Entry::kind);
  return rival == fastest_.end() || seconds <= (*rival)->seconds() ||
         could_join_front(seconds, bytes);
}

void TopK::offer(const Layout& layout, const Cost& cost, int64_t number, bool fills_budget) {
  if (!could_enter(layout, cost.ranked_seconds(), cost.memory.reserved)) return;
  add(std::make_shared<const Entry>(
      Entry{{layout, cost}, kind_of_layout(layout), number, fills_budget}));
}

void TopK::add(const std::shared_ptr<const Entry>& entry) {
  const size_t band = band_of(entry->fills_budget ? budget_ : entry->bytes());
  for (auto& best : bands_ | std::views::drop(band)) {
    if (!best || entry->beats(*best)) best = entry;
  }
  if (const auto rival = std::ranges::find(fastest_, entry->kind, &Entry::kind);
      rival != fastest_.end()) {
    if (!entry->beats(**rival)) return;
    fastest_.erase(rival);
  }
  fastest_.insert(
      std::ranges::find_if(fastest_, [&](const auto& other) { return entry->beats(*other); }),
      entry);
  if (std::ssize(fastest_) > top_) fastest_.pop_back();
}

void TopK::merge(const TopK& other) {
  for (const auto& entry : other.fastest_) add(entry);
  for (const auto& entry : other.bands_) {
    if (entry) add(entry);
  }
}

std::vector<RankedLayout> TopK::fastest() const {
  std::vector<RankedLayout> layouts;
  layouts.reserve(fastest_.size());
  for (const auto& entry : fastest_) layouts.push_back(entry->ranked);
  return layouts;
}

std::vector<RankedLayout> TopK::front() const {
  std::vector<RankedLayout> layouts;
  const Entry* previous = nullptr;
  for (const auto& entry : bands_ | std::views::reverse) {
    if (!entry || entry->seconds() > kSlowest * fastest_.front()->seconds()) break;
    if (previous != nullptr && entry->bytes() >= previous->bytes()) continue;
    layouts.push_back(entry->ranked);
    previous = entry.get();
  }
  return layouts;
}

}  // namespace meshwright
