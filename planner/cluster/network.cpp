#include "planner/cluster/network.h"

#include <algorithm>
#include <numeric>

#include <boost/container_hash/hash.hpp>

namespace meshwright {
namespace {

/// The spine adds a switch, which is little beside the NICs and the proxy thread.
double hop_latency(const Constants& constants, Medium medium) {
  if (medium == Medium::nvlink) return constants.nvlink_hop;
  return medium == Medium::pcie ? constants.pcie_hop : constants.network_hop;
}

/// Without a switch, a GPU has only the links that lead to the peers that it talks to.
double share_of_nvlinks(const Topology& topology, const Grouping& grouping, Pattern pattern) {
  const Cluster& cluster = topology.cluster();
  if (cluster.gpu.has_nvswitch) return 1;
  double linked = 0;
  double in_group = 0;
  for (Rank peer = 1; peer < cluster.gpus_per_node; ++peer) {
    const auto& route = topology.route(0, peer);
    if (topology.wires()[route.front()].medium != Medium::nvlink) continue;
    ++linked;
    if (peer < cluster.gpus && grouping.has(0) && grouping.has(peer) &&
        grouping.member(peer, 0) == grouping.member(0, 0))
      ++in_group;
  }
  return std::max(1.0, pattern.kind == Pattern::shift ? 1 : in_group) / std::max(1.0, linked);
}

/// Strides repeat, so a few of the cluster's largest parts show every way in which groups fall
/// across their edges.
Rank ranks_to_sample(const Cluster& cluster, const Grouping& grouping) {
  const int64_t part = std::max({cluster.gpus_per_node, cluster.nvlink_domain,
                                 cluster.gpus_per_node * cluster.nodes_per_switch});
  const Rank sample = std::min(cluster.gpus, std::max<int64_t>(4 * part, 256));
  if (grouping.device_order) return cluster.gpus;  // Listed groups have no stride.
  if (grouping.skipped.size > 1) return sample;
  // Groups that tile each of those parts repeat sooner.
  int64_t period = std::lcm(cluster.gpus_per_node, cluster.nvlink_domain);
  for (const auto [size, stride] : grouping.dims) period = std::lcm(period, size * stride);
  return part % period == 0 ? std::min(sample, period) : sample;
}

/// The members that `index` sends to. Past 64 peers, an even sample stands for all of them.
std::vector<int64_t> peers(Pattern pattern, int64_t index, int64_t members) {
  if (pattern.kind == Pattern::ring) return {(index + 1) % members};
  if (pattern.kind == Pattern::shift) {
    return index + pattern.hop < members ? std::vector{index + pattern.hop}
                                         : std::vector<int64_t>{};
  }
  std::vector<int64_t> all;
  for (int64_t step = 1; step < members; step += ceil_div(members, 64)) {
    all.push_back((index + step) % members);
  }
  return all;
}

Path route(const Topology& topology, const Grouping& grouping, Pattern pattern) {
  const Cluster& cluster = topology.cluster();
  const auto& wires = topology.wires();
  // Ranks are visited in order, so one running load for each wire serves all its copies in turn.
  std::vector<double> load(wires.size());
  std::vector<int64_t> copy(wires.size());

  const double nvlinks = share_of_nvlinks(topology, grouping, pattern);
  Path path;
  double senders = 0;
  for (Rank from = 0, end = ranks_to_sample(cluster, grouping); from < end; ++from) {
    if (!grouping.has(from)) continue;
    const auto targets = peers(pattern, grouping.index_of(from), grouping.size());
    senders += targets.empty() ? 0 : 1;
    for (const int64_t target : targets) {
      const double share = 1 / static_cast<double>(targets.size());
      Medium farthest = Medium::nvlink;
      for (const int32_t i : topology.route(from, grouping.member(from, target))) {
        const int64_t own_copy = from / cluster.gpus_per_node / wires[i].nodes_served;
        load[i] = (std::exchange(copy[i], own_copy) == own_copy ? load[i] : 0) + share;
        const Medium medium = wires[i].medium;
        double& slowest =
            medium >= Medium::network ? path.remote_seconds_per_byte : path.local_seconds_per_byte;
        const double bandwidth = wires[i].bandwidth * (medium == Medium::nvlink ? nvlinks : 1);
        slowest = std::max(slowest, load[i] / bandwidth);
        farthest = std::max(farthest, medium);
      }
      path.shares[farthest] += share;
      path.farthest = std::max(path.farthest, farthest);
    }
  }
  path.seconds_per_byte = std::max(path.local_seconds_per_byte, path.remote_seconds_per_byte);
  for (const Medium medium : every<Medium>()) {
    path.shares[medium] /= std::max(senders, 1.0);
    path.hop_latency += path.shares[medium] * hop_latency(cluster.gpu.constants, medium);
  }
  return path;
}

}  // namespace

Network& Network::part(Site site) {
  std::unique_ptr<Network>& part = parts_[site];
  if (part) return *part;
  Cluster used = cluster();
  used.gpus = site.gpus;
  if (site.gpus_per_node != used.gpus_per_node) {
    // A GPU uses the NIC beside it, so fewer GPUs use fewer NICs.
    used.nics = ceil_div(used.nics * site.gpus_per_node, used.gpus_per_node);
    const int64_t nodes = used.nvlink_domain / used.gpus_per_node;
    used.nvlink_domain =
        nodes > 0 ? nodes * site.gpus_per_node : std::gcd(used.nvlink_domain, site.gpus_per_node);
    if (site.gpus_per_node > used.gpus_per_node) used.node = nullptr;
    if (used.gpu.nvlink == 0) used.nvlink_domain = 1;
    used.gpus_per_node = site.gpus_per_node;
  }
  part = std::make_unique<Network>(used);
  return *part;
}

size_t Network::RouteHash::operator()(const Route& route) const {
  size_t hash = route.second.kind;
  for (const auto [size, stride] : route.first.dims) {
    boost::hash_combine(hash, size);
    boost::hash_combine(hash, stride);
  }
  return hash;
}

const Path& Network::path(const Grouping& grouping, Pattern pattern) {
  const auto [entry, is_new] = paths_.try_emplace({grouping, pattern});
  if (!is_new || grouping.size() == 1) return entry->second;
  std::unique_lock lock(shared_->mutex);
  if (const auto known = shared_->paths.find(entry->first); known != shared_->paths.end()) {
    return entry->second = known->second;
  }
  lock.unlock();
  entry->second = route(topology_, grouping, pattern);
  lock.lock();
  shared_->paths.insert(*entry);
  return entry->second;
}

}  // namespace meshwright
