#include <algorithm>

#include <fmt/format.h>

#include "planner/base/document.h"
#include "planner/base/limits.h"
#include "planner/base/presets.h"
#include "planner/cluster/device_name.h"
#include "planner/cluster/node.h"
#include "planner/cluster/profile.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

constexpr double kSlowestLink = 1e3;

/// One NVLink of the second to the fourth generation, one way.
constexpr double kNvlinkRate = 25e9;

/// Reads a mapping's keys over `gpu`.
void read_figures(Section& section, bool has_base, Gpu& gpu) {
  const auto figure = [&](std::string_view key, std::string_view example) {
    return has_base ? section[key] : section.required(key, example);
  };
  assign(gpu.name, section["name"].text());
  assign(gpu.flops, figure("flops", "989TFLOP/s").quantity(Dimension::flops, 1e6));
  assign(gpu.memory, figure("memory", "80GiB").quantity(Dimension::bytes, 1));
  assign(gpu.memory_bandwidth,
         figure("memory_bandwidth", "3350GB/s").quantity(Dimension::bandwidth, kSlowestLink));
  // Without tensor cores, recent data-centre GPUs reach about a sixteenth of their bf16 peak.
  if (!has_base) gpu.fp32_flops = gpu.flops / 16;
  assign(gpu.fp32_flops, section["fp32_flops"].quantity(Dimension::flops, 1e6));
  assign(gpu.fp8_flops, section["fp8_flops"].quantity(Dimension::flops, 0));
  assign(gpu.fp4_flops, section["fp4_flops"].quantity(Dimension::flops, 0));
  assign(gpu.multiprocessors, section["multiprocessors"].integer(1, 100'000));
  assign(gpu.compute_capability, section["compute_capability"].integer(0, 1'000));
  assign(gpu.nvlink, section["nvlink"].quantity(Dimension::bandwidth, 0));
  assign(gpu.nvlink_domain, section["nvlink_domain"].integer(0, limits::kRanks));
  assign(gpu.has_nvswitch, section["nvswitch"].boolean());
  assign(gpu.switch_reduction, section["switch_reduction"].number(0, 1));
  assign(gpu.pcie, section["pcie"].quantity(Dimension::bandwidth, kSlowestLink));
  assign(gpu.host_link, section["host_link"].quantity(Dimension::bandwidth, 0));
  assign(gpu.network, section["network"].quantity(Dimension::bandwidth, kSlowestLink));
  assign(gpu.host_memory, section["host_memory"].quantity(Dimension::bytes, 1));
  assign(gpu.matmul_efficiency, section["matmul_efficiency"].number(0.001, 1));
  assign(gpu.attention_efficiency, section["attention_efficiency"].number(0.001, 1));
  assign(gpu.flash2_efficiency, section["flash2_efficiency"].number(0.001, 1));
  if (const auto index = section["attention"].choice(names("flash2", "flash3"))) {
    gpu.attention = *index == 0 ? AttentionKernel::flash2 : AttentionKernel::flash3;
  }
  if (const auto bytes = section["context_memory"].quantity(Dimension::bytes, 0))
    gpu.context_memory = bytes;
  if (const auto watts = section["power"].quantity(Dimension::power, 1)) {
    if (gpu.power == 0) gpu.power = *watts;
    gpu.power_share = std::min(1.0, *watts / gpu.power);
  }
  read_constants(section, gpu.constants);
  section.reject_unknown_keys();
}

Gpu read_gpu_preset(const Field& field) {
  std::vector<std::string_view> known;
  for (const Preset& preset : gpu_presets()) known.push_back(preset.name);
  const auto index = field.choice(known);
  if (!index) return {};
  Findings findings;
  Section section({parse_document(std::string(gpu_presets()[*index].text)), "", 0, findings});
  Gpu gpu{.name = std::string(known[*index])};
  read_figures(section, false, gpu);
  throw_if_errors(findings.diagnostics);
  return gpu;
}

Gpu read_gpu(const Field& field) {
  if (!field.is_mapping()) return read_gpu_preset(field);
  Section section(field);
  const Field base = section["from"];
  Gpu gpu = read_gpu_preset(base);
  read_figures(section, static_cast<bool>(base), gpu);
  return gpu;
}

/// The `size`-th, if the key has a list.
std::optional<int64_t> read_count(const Field& field, size_t size) {
  if (!field.is_list()) return field.integer(1, limits::kRanks);
  const std::vector<Field> items = field.list().value();
  return size < items.size() ? items[size].integer(1, limits::kRanks) : std::nullopt;
}

struct ClusterSize {
  std::optional<int64_t> nodes;
  std::optional<int64_t> gpus;
};

ClusterSize listed_size(Section& section, size_t index) {
  return {read_count(section["nodes"], index), read_count(section["gpus"], index)};
}

void read_size(Section& section, const ClusterSize& size, Cluster& cluster) {
  const auto [nodes, total] = size;
  const auto per_node = section["gpus_per_node"].integer(1, limits::kGpusPerNode);

  if (cluster.node) cluster.gpus_per_node = std::ssize(cluster.node->gpus);
  if (per_node) {
    cluster.gpus_per_node = *per_node;
  } else if (total) {
    cluster.gpus_per_node =
        nodes ? ceil_div(*total, *nodes) : std::min(*total, cluster.gpus_per_node);
  }
  cluster.gpus = total.value_or(nodes.value_or(1) * cluster.gpus_per_node);

  if (cluster.gpus > limits::kRanks || cluster.gpus_per_node > limits::kGpusPerNode) {
    section["nodes"].reject("input.limit",
                            fmt::format("the cluster has {} GPUs, {} to a node",
                                        format_count(cluster.gpus), cluster.gpus_per_node),
                            fmt::format("use at most {} GPUs, {} to a node",
                                        format_count(limits::kRanks), limits::kGpusPerNode));
  } else if (nodes && *nodes != cluster.nodes()) {
    section["gpus"].reject(
        "input.value",
        fmt::format("{} GPUs at {} to a node fill {}, not {}", cluster.gpus, cluster.gpus_per_node,
                    format_count(cluster.nodes(), "node"), *nodes),
        "give `gpus` or `nodes`, not both");
  }
}

void read_network(const Field& field, Cluster& cluster) {
  cluster.nics = cluster.gpus_per_node;
  if (cluster.node && cluster.node->nics > 0) {
    cluster.nics = std::min(cluster.nics, cluster.node->nics);
  }
  cluster.nic_bandwidth = cluster.gpu.network;
  if (field.is_mapping()) {
    Section section(field);
    assign(cluster.nics, section.required("nics", "8").integer(1, limits::kGpusPerNode));
    assign(cluster.nic_bandwidth,
           section.required("each", "400Gb/s").quantity(Dimension::bandwidth, kSlowestLink));
    section.reject_unknown_keys();
  } else if (const auto total = field.quantity(Dimension::bandwidth, kSlowestLink)) {
    cluster.nic_bandwidth = *total / static_cast<double>(cluster.nics);
  }
}

void read_nvlink_domain(const Field& field, Cluster& cluster) {
  const bool has_nvlink = cluster.gpu.nvlink > 0;
  const int64_t nodes = std::max<int64_t>(1, cluster.gpu.nvlink_domain / cluster.gpus_per_node);
  const int64_t domain =
      field.integer(1, limits::kRanks).value_or(has_nvlink ? nodes * cluster.gpus_per_node : 1);
  cluster.nvlink_domain = domain;
  if (domain % cluster.gpus_per_node != 0 && cluster.gpus_per_node % domain != 0) {
    field.reject("input.value",
                 fmt::format("an NVLink domain of {} GPUs does not line up with nodes of {}",
                             domain, cluster.gpus_per_node),
                 "use a divisor or a multiple of `gpus_per_node`");
  } else if (domain > 1 && !has_nvlink && cluster.gpu.flops > 0) {
    field.reject("input.value", "`nvlink_domain` is set, but this GPU has no NVLink",
                 "remove it, or give the link's speed: `gpu: {from: NAME, nvlink: 300GB/s}`");
  }
}

/// The size of the islands if they are equal runs of consecutive GPUs; else 1.
int64_t domain_of(std::span<const GpuLinks> gpus) {
  const int64_t size = std::ranges::count(gpus, 0, &GpuLinks::island);
  for (int64_t gpu = 0; gpu < std::ssize(gpus); ++gpu) {
    if (gpus[gpu].island != gpu / size * size) return 1;
  }
  return std::ssize(gpus) % size == 0 ? size : 1;
}

/// Takes the NVLinks from the saved topology. A node that has more GPUs uses its first.
void apply_topology(Section& section, Cluster& cluster) {
  const NodeTopology& node = *cluster.node;
  if (std::ssize(node.gpus) < cluster.gpus_per_node) {
    return section["topology"].reject(
        "input.topology",
        fmt::format("the topology has {}, but a node has {}",
                    format_count(std::ssize(node.gpus), "GPU"), cluster.gpus_per_node),
        fmt::format("use `gpus_per_node: {}`, or save it where all are visible", node.gpus.size()));
  }
  // Later generations have faster links, not more of them.
  const double rate = std::max(kNvlinkRate, cluster.gpu.nvlink / kMostNvlinks);
  const double linked = rate * static_cast<double>(node.nvlinks);
  cluster.gpu.nvlink = cluster.gpu.nvlink > 0 ? std::min(cluster.gpu.nvlink, linked) : linked;
  cluster.gpu.has_nvswitch = node.has_nvswitch;
  if (!node.has_nvswitch) cluster.gpu.switch_reduction = 0;

  const int64_t shown = domain_of(std::span(node.gpus).first(cluster.gpus_per_node));
  cluster.nvlink_domain = section["nvlink_domain"].integer(1, limits::kRanks).value_or(shown);
  const bool spans_nodes = shown == cluster.gpus_per_node && node.nvlinks > 0 &&
                           cluster.nvlink_domain % cluster.gpus_per_node == 0;
  if (cluster.nvlink_domain != shown && !spans_nodes) {
    section["nvlink_domain"].reject(
        "input.value",
        fmt::format("`nvlink_domain` is {}, but in the topology it is {}", cluster.nvlink_domain,
                    shown),
        "remove one of the two");
  }
}

void require_own_profile(const Field& field, const Gpu& gpu) {
  // Logs of nccl-tests time links, and leave `device` empty.
  if (!gpu.profile || gpu.profile->device.empty()) return;
  if (!is_another_device(gpu.profile->device, gpu.name)) return;
  field.reject("input.profile",
               fmt::format("this profile was measured on `{:.40}`, and `cluster.gpu` is `{}`",
                           gpu.profile->device, gpu.name),
               "run `calibrate` on the cluster's GPUs, or describe that device: "
               "`gpu: {from: PRESET, name: ITS_MODEL}`");
}

size_t count_sizes(Section& section) {
  size_t count = 0;
  for (const char* key : {"nodes", "gpus"}) {
    const Field field = section[key];
    if (!field.is_list()) continue;
    const size_t listed = field.list().value().size();
    if (count > 0) {
      field.reject("input.value", "both `nodes` and `gpus` are lists", "give only one of them");
    } else if (listed == 0 || listed > limits::kSizes) {
      field.reject(
          "input.limit",
          fmt::format("`{}` lists {}", key, format_count(static_cast<int64_t>(listed), "size")),
          fmt::format("list from 1 to {}", limits::kSizes));
    } else {
      count = listed;
    }
  }
  return count;
}

Cluster read_one_size(Section& section, const ClusterSize& size,
                      const std::filesystem::path& folder) {
  Cluster cluster;
  cluster.gpu = read_gpu(section.required("gpu", "h100"));
  cluster.node = read_topology(section["topology"], folder);
  read_size(section, size, cluster);
  read_network(section["network"], cluster);
  if (cluster.node) {
    apply_topology(section, cluster);
  } else {
    read_nvlink_domain(section["nvlink_domain"], cluster);
  }
  assign(cluster.nodes_per_switch, section["nodes_per_switch"].integer(1, limits::kRanks));
  assign(cluster.oversubscription, section["oversubscription"].number(1, 1e6));
  if (cluster.oversubscription > 1 && !section["nodes_per_switch"]) {
    section["oversubscription"].reject("input.missing_key",
                                       "`oversubscription` is of leaf switches, and there are none",
                                       "add `nodes_per_switch`");
  }
  cluster.host_memory = section["host_memory"].quantity(Dimension::bytes, 1);
  cluster.gpu.profile = read_profile(section["profile"], folder, cluster);
  require_own_profile(section["profile"], cluster.gpu);
  cluster.price = section["price"].number(0, 1e9);
  return cluster;
}

}  // namespace

void read_cluster(const Field& field, const std::filesystem::path& folder, Plan& plan) {
  Section section(field);
  plan.cluster = read_one_size(section, listed_size(section, 0), folder);
  const size_t sizes = count_sizes(section);
  for (size_t size = 0; size < sizes; ++size) {
    plan.sizes.push_back(read_one_size(section, listed_size(section, size), folder));
  }
  section.reject_unknown_keys();
}

Cluster read_cluster_of(int64_t gpus, const Field& field, const std::filesystem::path& folder) {
  Section section(field);
  return read_one_size(section, {.gpus = gpus}, folder);
}

}  // namespace meshwright
