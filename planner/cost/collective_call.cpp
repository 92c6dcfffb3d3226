#include "planner/cost/collective_call.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "planner/cost/collectives.h"

namespace meshwright {

CollectiveCall collective_call_of(const Op& op, const Block& block) {
  double bytes = 0;
  for (const ValueId id : operands(op)) bytes = std::max(bytes, expected_bytes(block.values[id]));
  if (const auto* group = std::get_if<Collective>(&op.attributes)) {
    return {op.kind,
            group->group,
            0,
            bytes,
            static_cast<float>(group->top_k),
            static_cast<float>(group->reach)};
  }
  if (!is_transfer(op.kind)) return {op.kind, group_of(op), 0, bytes};
  return {op.kind, group_of(op), std::abs(op.get<Transfer>().hop), bytes};
}

Pattern pattern_of(const CollectiveCall& collective) {
  if (is_transfer(collective.kind)) return {Pattern::shift, collective.hop};
  const bool to_all = timed_as(collective.kind) == CollectiveKind::all_to_all;
  return {to_all ? Pattern::all_pairs : Pattern::ring};
}

double distinct_share(const CollectiveCall& collective, double places) {
  if (collective.top_k == 0) return 1;
  const double open = std::max(1.0, places * collective.reach);
  return open * (1 - std::pow(1 - 1 / open, collective.top_k)) / collective.top_k;
}

double bytes_sent(const CollectiveCall& collective, int64_t members) {
  if (timed_as(collective.kind) == CollectiveKind::send) return collective.bytes;
  const double others = 1 - 1 / static_cast<double>(members);
  return collective.bytes * others * distinct_share(collective, static_cast<double>(members)) *
         (collective.kind == OpKind::all_reduce ? 2 : 1);
}

boost::container::static_vector<CollectiveCall, 2> phases_of(const CollectiveCall& collective,
                                                             const Mesh& mesh) {
  if (collective.kind != OpKind::exchange_rows || collective.group != Group::ep_etp)
    return {collective};
  const auto parts = static_cast<double>(mesh[Group::etp].size());
  boost::container::static_vector<CollectiveCall, 2> phases;
  if (mesh[Group::ep].size() > 1)
    phases.push_back({collective.kind, Group::ep, 0, collective.bytes / parts, collective.top_k,
                      collective.reach});
  if (parts > 1) phases.push_back({OpKind::all_gather, Group::etp, 0, collective.bytes});
  if (phases.empty()) return {collective};
  return phases;
}

double call_seconds(const CollectiveCall& collective, const Mesh& mesh, Network& network) {
  const auto& factors = network.cluster().traffic_factors;
  const auto known = factors.find(collective.group);
  const double factor = known == factors.end() ? 1 : known->second;
  if (collective.kind == OpKind::copy)
    return factor * copy_seconds(collective.bytes, network.cluster());
  if (is_transfer(collective.kind) && collective.hop == 0) return 0;
  double seconds = 0;
  for (const CollectiveCall& phase : phases_of(collective, mesh)) {
    seconds += collective_seconds(phase, mesh[phase.group], network);
  }
  return factor * seconds;
}

}  // namespace meshwright
