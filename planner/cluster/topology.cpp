#include "planner/cluster/topology.h"

#include <map>

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/dijkstra_shortest_paths_no_color_map.hpp>

#include "planner/cluster/node.h"

namespace meshwright {
namespace {

constexpr int32_t kNoWire = -1;

struct Edge {
  int32_t wire = kNoWire;
  double seconds_per_byte = 0;
};

using Graph =
    boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Edge>;
using Vertex = Graph::vertex_descriptor;

/// The targets of routes are the node's own GPUs, then these.
enum StandIn : uint8_t { kInDomain, kUnderLeaf, kBeyondSpine, kStandIns };

/// Without a saved topology, every GPU has its own way to one host.
GpuLinks links_of(const Cluster& cluster, int64_t gpu) {
  if (cluster.node) return cluster.node->gpus[gpu];
  return {.island = gpu / cluster.nvlink_domain, .pcie_switch = gpu};
}

double efficiency(const Constants& constants, Medium medium) {
  if (medium == Medium::nvlink) return constants.nvlink_efficiency;
  return medium == Medium::pcie ? constants.pcie_efficiency : constants.network_efficiency;
}

Graph build_graph(const Cluster& cluster, std::vector<Wire>& wires) {
  const Gpu& device = cluster.gpu;
  const auto gpus = static_cast<Vertex>(cluster.gpus_per_node);
  Graph graph(gpus + kStandIns);
  const auto wire = [&](Vertex from, Vertex to, Medium medium, double rate, int64_t nodes = 1) {
    wires.push_back({medium, rate * efficiency(device.constants, medium), nodes});
    add_edge(from, to, {static_cast<int32_t>(wires.size() - 1), 1 / wires.back().bandwidth}, graph);
  };
  const auto hang = [&](Vertex part, Vertex above, Medium medium, double rate) {
    wire(part, above, medium, rate);
    add_edge(above, part, graph);
  };
  std::map<int64_t, Vertex> islands;
  std::map<int64_t, Vertex> switches;
  std::map<int64_t, Vertex> sockets;
  const auto adds = [&](std::map<int64_t, Vertex>& parts, int64_t name) {
    return !parts.contains(name) && parts.emplace(name, add_vertex(graph)).second;
  };

  const Vertex board = add_vertex(graph);
  const Vertex port = add_vertex(graph);
  const Vertex leaf = add_vertex(graph);
  for (Vertex gpu = 0; gpu < gpus; ++gpu) {
    const auto [island, pcie_switch, socket] = links_of(cluster, static_cast<int64_t>(gpu));
    if (adds(sockets, socket)) {
      hang(sockets[socket], board, Medium::pcie, device.pcie * device.constants.socket_share);
    }
    if (adds(switches, pcie_switch)) {
      hang(switches[pcie_switch], sockets[socket], Medium::pcie, device.pcie);
      add_edge(switches[pcie_switch], port, graph);
    }
    hang(gpu, switches[pcie_switch], Medium::pcie, device.pcie);
    if (device.nvlink == 0 || (!cluster.node && cluster.nvlink_domain == 1)) continue;
    adds(islands, island);
    hang(gpu, islands[island], Medium::nvlink, device.nvlink);
  }
  if (islands.size() == 1 && cluster.nvlink_domain > 1) {
    // NCCL hands data over NVLink to whichever GPU is beside a free NIC, so the NICs of a domain
    // act as one port.
    add_edge(islands.begin()->second, port, graph);
    add_edge(islands.begin()->second, gpus + kInDomain, graph);
  }

  const int64_t port_nodes = ceil_div(cluster.nvlink_domain, cluster.gpus_per_node);
  wire(port, leaf, Medium::network, cluster.node_bandwidth() * static_cast<double>(port_nodes),
       port_nodes);
  add_edge(leaf, gpus + kUnderLeaf, graph);
  if (const int64_t nodes = cluster.nodes_per_switch; nodes > 0) {
    const double uplinks =
        cluster.node_bandwidth() * static_cast<double>(nodes) / cluster.oversubscription;
    wire(leaf, gpus + kBeyondSpine, Medium::spine, uplinks, nodes);
  }
  return graph;
}

std::vector<std::vector<int32_t>> routes_from(const Graph& graph, Vertex source, size_t targets) {
  std::vector<Vertex> before(num_vertices(graph));
  boost::dijkstra_shortest_paths_no_color_map(
      graph, source,
      boost::weight_map(get(&Edge::seconds_per_byte, graph)).predecessor_map(before.data()));
  std::vector<std::vector<int32_t>> routes(targets);
  for (Vertex target = 0; target < targets; ++target) {
    for (Vertex at = target; before[at] != at; at = before[at]) {
      const int32_t wire = graph[edge(before[at], at, graph).first].wire;
      if (wire != kNoWire) routes[target].push_back(wire);
    }
  }
  return routes;
}

}  // namespace

Topology::Topology(const Cluster& cluster) : cluster_(cluster) {
  const Graph graph = build_graph(cluster, wires_);
  for (int64_t gpu = 0; gpu < cluster.gpus_per_node; ++gpu) {
    routes_.push_back(routes_from(graph, gpu, cluster.gpus_per_node + kStandIns));
  }
}

const std::vector<int32_t>& Topology::route(Rank from, Rank to) const {
  const int64_t gpus = cluster_.gpus_per_node;
  const auto within = [&](int64_t ranks) { return ranks == 0 || from / ranks == to / ranks; };
  const int64_t target = within(gpus)                               ? to % gpus
                         : within(cluster_.nvlink_domain)           ? gpus + kInDomain
                         : within(gpus * cluster_.nodes_per_switch) ? gpus + kUnderLeaf
                                                                    : gpus + kBeyondSpine;
  return routes_[from % gpus][target];
}

}  // namespace meshwright
