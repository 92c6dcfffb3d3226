// Ranks and waits form a graph: a rank points to its waits, and a wait to the ranks that it lacks.
// The roots are the strongly connected components that no edge leaves. With waits as nodes, a
// collective of n members costs n edges and not n².

#include "sim/record/dumps/roots.h"

#include <algorithm>
#include <set>

#include "sim/record/dumps/limits.h"

namespace meshwright::dumps {
namespace {

using Edges = std::vector<std::vector<size_t>>;

/// Appends what `start` reaches and is not yet seen, each node after its successors.
void depth_first(const Edges& edges, size_t start, std::vector<bool>& seen,
                 std::vector<size_t>& order) {
  if (seen[start]) return;
  seen[start] = true;
  for (std::vector<std::pair<size_t, size_t>> path{{start, 0}}; !path.empty();) {
    auto& [node, taken] = path.back();
    if (taken == edges[node].size()) {
      order.push_back(node);
      path.pop_back();
    } else if (const size_t next = edges[node][taken++]; !seen[next]) {
      seen[next] = true;
      path.emplace_back(next, 0);
    }
  }
}

/// Those of several nodes that no edge leaves, by Kosaraju's algorithm.
std::vector<std::vector<size_t>> closed_components(const Edges& edges) {
  Edges reversed(edges.size());
  for (size_t node = 0; node < edges.size(); ++node) {
    for (const size_t next : edges[node]) reversed[next].push_back(node);
  }
  std::vector<size_t> order;
  std::vector<bool> seen(edges.size());
  for (size_t node = 0; node < edges.size(); ++node) depth_first(edges, node, seen, order);
  seen.assign(edges.size(), false);
  std::vector<std::vector<size_t>> closed;
  for (; !order.empty(); order.pop_back()) {
    std::vector<size_t> component;
    depth_first(reversed, order.back(), seen, component);
    // Components come sources first, so an edge that leaves this one ends at a node not yet seen.
    const auto stays = [&](size_t node) {
      return std::ranges::all_of(edges[node], [&](size_t next) { return seen[next]; });
    };
    if (component.size() > 1 && std::ranges::all_of(component, stays)) {
      closed.push_back(std::move(component));
    }
  }
  return closed;
}

void blame(Cause& cause, std::span<const Rank> ranks, const Wait& wait) {
  cause.ranks.insert(cause.ranks.end(), ranks.begin(), ranks.end());
  if (!ranks.empty()) cause.waits.push_back(&wait);
}

/// The waits are the first nodes, and the ranks follow.
Edges graph_of(const DumpedJob& job, std::span<const Wait> waits) {
  Edges edges(waits.size() + job.world_size);
  std::set<Rank> held;
  for (const Wait& wait : waits) {
    if (wait.is_ready()) continue;
    for (const RankOp& each : wait.waiting) held.insert(each.rank);
  }
  for (size_t at = 0; at < waits.size(); ++at) {
    const Wait& wait = waits[at];
    for (const RankOp& each : wait.waiting) {
      if (!wait.is_ready() || !held.contains(each.rank))
        edges[waits.size() + each.rank].push_back(at);
    }
    if (!wait.differing.empty()) continue;
    for (const Rank rank : wait.awaited) edges[at].push_back(waits.size() + rank);
    if (!wait.is_ready()) continue;
    // An op that all have reached waits for whatever holds up any of them.
    for (const Rank rank : wait.pending) edges[at].push_back(waits.size() + rank);
  }
  return edges;
}

void add_closed_components(const Edges& edges, std::span<const Wait> waits, Roots& roots) {
  for (std::vector<size_t>& component : closed_components(edges)) {
    std::ranges::sort(component);
    Cause found;
    bool is_ready = true;
    for (const size_t node : component) {
      if (node >= waits.size()) {
        found.ranks.push_back(static_cast<Rank>(node - waits.size()));
        continue;
      }
      const Wait& wait = waits[node];
      found.waits.push_back(&wait);
      is_ready &= wait.is_ready();
    }
    Cause& cause = is_ready ? roots.unfinished : roots.deadlocked;
    cause.ranks.insert(cause.ranks.end(), found.ranks.begin(), found.ranks.end());
    cause.waits.insert(cause.waits.end(), found.waits.begin(), found.waits.end());
  }
}

/// Tells whether a rank with no dump could itself be waiting for another.
class UndumpedRanks {
 public:
  explicit UndumpedRanks(const DumpedJob& job) : job_(job) {
    for (size_t index = 0; index < job.catalog.groups.size(); ++index) {
      std::optional<Progress> slowest;
      for (const Rank rank : job.group(index).members) {
        if (!job.dumps.contains(rank)) {
          groups_of_[rank].push_back(index);
        } else if (const Queue* queue = job.queue(rank, {index})) {
          if (slowest && slowest->finished <= queue->finished) continue;
          slowest = {job.dumps.at(rank).local_ids.at(index), queue->finished};
        }
      }
      slowest_.push_back(slowest);
    }
  }

  /// Peers run one program. So it has nothing to wait in if each of its groups has got as far as
  /// the same group of a peer that waits for it. Sends and receives give no such order.
  [[nodiscard]] bool may_wait(Rank rank, Rank peer) {
    const Dump& dump = job_.dumps.at(peer);
    visits_ += std::ssize(groups_of_.at(rank)) * std::ssize(dump.local_ids);
    require_within(visits_, kMembers, "pairs of groups to compare");
    return std::ranges::any_of(groups_of_.at(rank), [&](size_t index) {
      if (job_.group(index).has_transfers) return true;
      const auto& slowest = slowest_[index];
      if (!slowest || dump.local_ids.contains(index)) return false;
      for (const auto& [own, local_id] : dump.local_ids) {
        if (local_id != slowest->local_id) continue;
        const Queue* queue = job_.queue(peer, {own});
        return queue == nullptr || queue->finished > slowest->finished;
      }
      return true;
    });
  }

 private:
  struct Progress {
    int64_t local_id = 0;
    int64_t finished = 0;
  };

  const DumpedJob& job_;
  std::map<Rank, std::vector<size_t>> groups_of_;
  std::vector<std::optional<Progress>> slowest_;
  int64_t visits_ = 0;
};

/// A lost dump is no fault in itself. Beside another root, its rank is blamed only if it cannot be
/// a victim, and an op lacks no other.
void add_undumped(const DumpedJob& job, std::span<const Wait> waits, bool has_other_root,
                  Cause& cause) {
  UndumpedRanks undumped(job);
  for (const Wait& wait : waits) {
    if (!wait.awaited.empty() || !wait.differing.empty()) continue;
    std::vector<Rank> ranks = wait.unknown;
    const auto may_wait = [&](Rank rank) { return undumped.may_wait(rank, wait.waiting[0].rank); };
    if (!has_other_root || std::ranges::none_of(ranks, may_wait)) blame(cause, ranks, wait);
  }
}

}  // namespace

Roots find_roots(const DumpedJob& job, std::span<const Wait> waits) {
  const Edges edges = graph_of(job, waits);
  Roots roots;
  for (const Wait& wait : waits) {
    blame(roots.mismatched, wait.differing, wait);
    std::vector<Rank> idle = wait.awaited;
    std::erase_if(idle, [&](Rank rank) { return !edges[waits.size() + rank].empty(); });
    blame(roots.absent, idle, wait);
  }
  add_closed_components(edges, waits, roots);
  const bool is_explained = !roots.absent.ranks.empty() || !roots.mismatched.ranks.empty() ||
                            !roots.deadlocked.ranks.empty();
  // Ranks dump at different moments, so an op may only look unfinished.
  if (is_explained) roots.unfinished = {};
  add_undumped(job, waits, is_explained || !roots.unfinished.ranks.empty(), roots.undumped);
  for (Cause* cause :
       {&roots.absent, &roots.undumped, &roots.mismatched, &roots.deadlocked, &roots.unfinished}) {
    std::ranges::sort(cause->ranks);
    cause->ranks.erase(std::ranges::unique(cause->ranks).begin(), cause->ranks.end());
  }
  return roots;
}

}  // namespace meshwright::dumps
