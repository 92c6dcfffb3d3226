#include "planner/cost/collectives.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <tuple>

#include "planner/cluster/node.h"
#include "planner/cost/measured.h"

namespace meshwright {
namespace {

/// A group's place in the cluster, and the time that each algorithm takes there.
class Algorithms {
 public:
  Algorithms(const Gpu& gpu, const Path& path, int64_t members)
      : gpu_(gpu), constants_(gpu.constants), path_(path), members_(static_cast<double>(members)) {}

  /// Each member sends `sent` bytes, in `steps` that follow each other.
  [[nodiscard]] double direct(double steps, double sent, double own_part) const {
    const double local =
        (sent + constants_.own_part_copy * own_part) * path_.local_seconds_per_byte;
    return pipelined(steps * path_.hop_latency, std::max(local, sent * path_.seconds_per_byte));
  }

  /// A token crosses the network once for each NVLink domain that wants it, and is handed on there.
  [[nodiscard]] double deepep(const CollectiveCall& collective) const {
    const double remote = path_.shares[Medium::network] + path_.shares[Medium::spine];
    const double domains = members_ / (members_ - remote * (members_ - 1));
    const double rows = collective.bytes * (1 - 1 / members_);
    const double local = gpu_.nvlink > 0 && remote > 0
                             ? 1 / (gpu_.nvlink * constants_.nvlink_efficiency)
                             : path_.local_seconds_per_byte;
    const double on_the_wire =
        rows * std::max(distinct_share(collective, members_) * local,
                        distinct_share(collective, domains) * path_.remote_seconds_per_byte);
    return pipelined(path_.hop_latency, on_the_wire / constants_.deepep_rate);
  }

  /// An all-reduce inside each node, and a double binary tree between the nodes (Sanders et al.,
  /// 2009), in which a node sends the buffer up and down, or just once if it has a single peer.
  [[nodiscard]] double tree(double bytes) const {
    const double remote = path_.shares[Medium::network] + path_.shares[Medium::spine];
    const double nodes = std::max(1.0, std::round(remote * members_));
    const double together = members_ / nodes;
    double passes = 2 * (1 - 1 / together) + constants_.own_part_copy / together;
    if (gpu_.switch_reduction > 0 && path_.shares[Medium::pcie] == 0) {
      // An NVSwitch that adds takes each buffer once, and returns the sum.
      passes = std::min(passes, (1 + 1 / together) / gpu_.switch_reduction);
    }
    const double hops =
        (together - 1) * constants_.nvlink_hop + std::log2(nodes) * constants_.network_hop;
    return pipelined(2 * hops,
                     bytes * std::max(passes * path_.local_seconds_per_byte,
                                      (nodes > 2 ? 2 : 1) * path_.remote_seconds_per_byte));
  }

 private:
  /// A message moves in chunks. Few leave the links idle at its ends, and many each cost a fixed
  /// time; at the best number, the two losses grow with the root of the time on the wire.
  [[nodiscard]] double pipelined(double latency, double on_the_wire) const {
    const double chunk =
        path_.farthest >= Medium::network ? constants_.network_chunk : constants_.local_chunk;
    return constants_.collective_start + latency + on_the_wire + std::sqrt(chunk * on_the_wire);
  }

  const Gpu& gpu_;
  const Constants& constants_;
  const Path& path_;
  double members_;
};

double modelled_seconds(const CollectiveCall& collective, const Grouping& grouping,
                        Network& network) {
  const Pattern pattern = pattern_of(collective);
  const int64_t members = grouping.size();
  const Algorithms algorithms(network.cluster().gpu, network.path(grouping, pattern), members);
  const double sent = bytes_sent(collective, members);
  if (timed_as(collective.kind) == CollectiveKind::send) return algorithms.direct(1, sent, 0);
  const double own_part = collective.bytes / static_cast<double>(members);
  if (collective.top_k > 0) return algorithms.deepep(collective);
  if (pattern.kind == Pattern::all_pairs) return algorithms.direct(1, sent, own_part);
  const auto steps = static_cast<double>(members - 1);
  if (collective.kind != OpKind::all_reduce) return algorithms.direct(steps, sent, own_part);
  return std::min(algorithms.direct(2 * steps, sent, own_part), algorithms.tree(collective.bytes));
}

/// A profile holds only some ops and groups. So it corrects the model, by how far that was off on
/// the same kind of link: for the same op if it has that, and on the group nearest in size.
double correction(const CollectiveCall& collective, const Grouping& grouping, Network& network) {
  const Profile& profile = *network.cluster().gpu.profile;
  const Medium medium = network.path(grouping, pattern_of(collective)).farthest;
  const auto site_of = [&](const CollectiveCurve& curve) -> Network& {
    return network.part(
        curve.site.value_or(Site{profile.world_size, network.cluster().gpus_per_node}));
  };
  const auto alike = [&](const CollectiveCurve& curve) {
    return CollectiveCall{op_for(curve.op), collective.group, 1, collective.bytes};
  };
  const auto medium_of = [&](const CollectiveCurve& curve) {
    return site_of(curve).path(curve.grouping, pattern_of(alike(curve))).farthest;
  };
  const auto distance = [&](const CollectiveCurve& curve) {
    return std::tuple(medium_of(curve) != medium, curve.op != timed_as(collective.kind),
                      pattern_of(alike(curve)).kind != pattern_of(collective).kind,
                      std::abs(curve.grouping.size() - grouping.size()),
                      curve.grouping != grouping);
  };
  const CollectiveCurve* nearest = nullptr;
  for (const CollectiveCurve& curve : profile.collectives) {
    if (std::min(medium_of(curve), Medium::network) == std::min(medium, Medium::network) &&
        !curve.timings.empty() && curve.grouping.size() > 1 &&
        (nearest == nullptr || distance(curve) < distance(*nearest))) {
      nearest = &curve;
    }
  }
  if (nearest == nullptr) return 1;
  // Beyond its sizes a curve says nothing, and the error at its end is carried on.
  const auto [least, most] = std::ranges::minmax(nearest->timings, {}, &SizeTiming::bytes);
  CollectiveCall timed = alike(*nearest);
  timed.bytes =
      std::clamp(timed.bytes, static_cast<double>(least.bytes), static_cast<double>(most.bytes));
  return seconds_at(nearest->timings, timed.bytes).value() /
         modelled_seconds(timed, nearest->grouping, site_of(*nearest));
}

}  // namespace

double collective_seconds(const CollectiveCall& collective, const Grouping& grouping,
                          Network& network) {
  return modelled_seconds(collective, grouping, network) *
         (network.cluster().gpu.profile ? correction(collective, grouping, network) : 1);
}

double copy_seconds(double bytes, const Cluster& cluster) {
  int64_t sharing = 1;
  if (cluster.node) {
    const auto gpus = std::span(cluster.node->gpus).first(cluster.gpus_per_node);
    sharing = std::ranges::count(gpus, gpus.front().pcie_switch, &GpuLinks::pcie_switch);
  }
  const Constants& constants = cluster.gpu.constants;
  const double link = cluster.gpu.host_link > 0 ? cluster.gpu.host_link
                                                : cluster.gpu.pcie / static_cast<double>(sharing);
  return constants.collective_start + bytes / (link * constants.copy_efficiency);
}

}  // namespace meshwright
