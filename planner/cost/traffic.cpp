#include "planner/cost/traffic.h"

#include <algorithm>

namespace meshwright {

void add_traffic(const CollectiveCall& collective, double calls, const Mesh& mesh, Network& network,
                 std::vector<Traffic>& all) {
  if (is_transfer(collective.kind) && collective.hop == 0) return;
  auto own = std::ranges::lower_bound(all, collective.group, {}, &Traffic::group);
  if (own == all.end() || own->group != collective.group) {
    own = all.insert(own, {collective.group, mesh[collective.group].size()});
  }
  for (const CollectiveCall& phase : phases_of(collective, mesh)) {
    Path path{.farthest = Medium::pcie, .shares = {{0, 1}}};
    if (phase.kind != OpKind::copy) path = network.path(mesh[phase.group], pattern_of(phase));
    own->farthest = std::max(own->farthest, path.farthest);
    if (phase.kind == OpKind::receive) continue;
    const double sent = calls * bytes_sent(phase, mesh[phase.group].size());
    own->bytes += sent;
    for (const Medium link : every<Medium>()) own->bytes_by_link[link] += sent * path.shares[link];
  }
  if (collective.kind != OpKind::send) {
    own->seconds += calls * call_seconds(collective, mesh, network);
  }
}

}  // namespace meshwright
