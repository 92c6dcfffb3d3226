#include "planner/cost/collective_call.h"

#include <algorithm>
#include <cstdlib>

#include "planner/cost/collectives.h"
#include "planner/cost/footprint.h"

namespace meshwright {

CollectiveCall collective_call_of(const Op& op, const Block& block, const Runtime& runtime) {
  double bytes = 0;
  for (const ValueId id : operands(op))
    bytes = std::max(bytes, bytes_of(block.values[id], runtime));
  if (!is_transfer(op.kind)) return {op.kind, group_of(op), 0, bytes};
  const auto& transfer = op.get<Transfer>();
  return {op.kind, transfer.group, std::abs(transfer.hop), bytes,
          runtime.scatter_pp && transfer.copies > 1};
}

Pattern pattern_of(const CollectiveCall& collective) {
  if (is_transfer(collective.kind)) return {Pattern::shift, collective.hop};
  const bool to_all =
      collective.kind == OpKind::all_to_all || collective.kind == OpKind::exchange_rows;
  return {to_all ? Pattern::all_pairs : Pattern::ring};
}

double bytes_sent(const CollectiveCall& collective, int64_t members) {
  if (collective.kind >= OpKind::shift) return collective.bytes;
  const double others = 1 - 1 / static_cast<double>(members);
  return collective.bytes * others * (collective.kind == OpKind::all_reduce ? 2 : 1);
}

boost::container::static_vector<CollectiveCall, 2> phases_of(const CollectiveCall& collective,
                                                             const Mesh& mesh) {
  if (collective.scattered) {
    const CollectiveCall part{collective.kind, collective.group, collective.hop,
                              collective.bytes / static_cast<double>(mesh[Group::tp].size())};
    if (collective.kind == OpKind::send) return {part};
    return {part, {OpKind::all_gather, Group::tp, 0, collective.bytes}};
  }
  if (collective.kind != OpKind::exchange_rows || collective.group != Group::ep_etp)
    return {collective};
  const auto parts = static_cast<double>(mesh[Group::etp].size());
  boost::container::static_vector<CollectiveCall, 2> phases;
  if (mesh[Group::ep].size() > 1)
    phases.push_back({collective.kind, Group::ep, 0, collective.bytes / parts});
  if (parts > 1) phases.push_back({OpKind::all_gather, Group::etp, 0, collective.bytes});
  return phases;
}

double call_seconds(const CollectiveCall& collective, const Mesh& mesh, Network& network) {
  if (collective.kind == OpKind::copy) return copy_seconds(collective.bytes, network.cluster());
  double seconds = 0;
  for (const CollectiveCall& phase : phases_of(collective, mesh)) {
    seconds += collective_seconds(phase, mesh[phase.group], network);
  }
  return seconds;
}

}  // namespace meshwright
