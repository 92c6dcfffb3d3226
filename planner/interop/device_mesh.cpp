#include <algorithm>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/interop/writers.h"
#include "planner/job/layout_table.h"
#include "planner/mesh/mesh.h"

namespace meshwright::interop {
namespace {

template <class Item>
std::string tuple_of(const std::vector<Item>& items) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const Item& item : items) texts.push_back(python_literal(item));
  return fmt::format("({}{})", fmt::join(texts, ", "), texts.size() == 1 ? "," : "");
}

class MeshWriter {
 public:
  explicit MeshWriter(const Layout& layout) : layout_(layout), mesh_(layout) {
    for (const Axis axis : layout.order) {
      if (layout.degrees[axis] > 1) axes_.push_back(axis);
    }
    if (axes_.empty()) axes_.push_back(Axis::dp_shard);
  }

  std::string run(bool splits_experts) && {
    write_dense();
    if (layout_.hsdp) write_hsdp();
    if (splits_experts) write_experts();
    return fmt::format("{}\n# Every group of two or more ranks.\ngroups = {{\n{}}}\n", code_,
                       groups_);
  }

 private:
  void add_group(Group group, const std::string& mesh, const std::vector<std::string>& dims) {
    if (mesh_[group].size() == 1) return;
    groups_ +=
        fmt::format(R"(    "{}": {}["{}"]{},)", name_of(group), mesh, fmt::join(dims, R"(", ")"),
                    dims.size() > 1 ? fmt::format(R"(._flatten("{}"))", name_of(group)) : "") +
        "\n";
  }

  /// The axes along which a step stays inside the group.
  [[nodiscard]] std::vector<std::string> axes_of(Group group) const {
    const Grouping& grouping = mesh_[group];
    std::vector<std::string> dims;
    for (const Axis axis : axes_) {
      const Grouping& line = mesh_[static_cast<Group>(axis)];
      if (line.size() > 1 &&
          grouping.index_of(line.member(0, 0)) != grouping.index_of(line.member(0, 1))) {
        dims.emplace_back(name_of(axis));
      }
    }
    return dims;
  }

  void write_dense() {
    std::vector<int64_t> shape;
    std::vector<std::string> dims;
    for (const Axis axis : axes_) {
      shape.push_back(layout_.degrees[axis]);
      dims.emplace_back(name_of(axis));
    }
    code_ =
        layout_.device_order
            ? fmt::format(
                  "ranks = torch.tensor([{}]).reshape({})\n"
                  "mesh = DeviceMesh(device_type, ranks, mesh_dim_names={})\n",
                  fmt::join(layout_.device_order->rank_at, ", "), tuple_of(shape), tuple_of(dims))
            : fmt::format("mesh = init_device_mesh(device_type, {}, mesh_dim_names={})\n",
                          tuple_of(shape), tuple_of(dims));
    for (const Group group : every<Group>()) {
      if (group < (layout_.hsdp ? Group::fsdp : Group::ep))
        add_group(group, "mesh", axes_of(group));
    }
  }

  void write_hsdp() {
    const Hsdp& grid = layout_.hsdp.value();
    code_ += fmt::format(
        "hsdp_mesh = init_device_mesh(device_type, ({}, {}), mesh_dim_names=(\"replicate\", "
        "\"shard\"))\n",
        grid.replicate, grid.shard);
    add_group(Group::fsdp, "hsdp_mesh", {"shard"});
    add_group(Group::fsdp_replicate, "hsdp_mesh", {"replicate"});
  }

  /// The experts divide the ranks of each stage anew.
  void write_experts() {
    const auto pp = std::ranges::find(axes_, Axis::pp);
    const std::vector<int64_t> shape{layout_.pp(), layout_.expert_dp() / layout_.expert_fsdp(),
                                     layout_.expert_fsdp(), layout_.ep, layout_.etp};
    code_ += fmt::format(
        "expert_mesh = DeviceMesh(\n    device_type,\n    mesh.mesh{}.reshape{},\n"
        "    mesh_dim_names=(\"pp\", \"expert_replicate\", \"expert_fsdp\", \"ep\", \"etp\"),\n)\n",
        pp == axes_.begin() || pp == axes_.end()
            ? ""
            : fmt::format(".movedim({}, 0)", pp - axes_.begin()),
        tuple_of(shape));
    add_group(Group::ep, "expert_mesh", {"ep"});
    add_group(Group::etp, "expert_mesh", {"etp"});
    add_group(Group::expert_dp, "expert_mesh", {"expert_replicate", "expert_fsdp"});
    add_group(Group::expert_fsdp, "expert_mesh", {"expert_fsdp"});
  }

  const Layout& layout_;
  Mesh mesh_;
  std::vector<Axis> axes_;
  std::string code_;
  std::string groups_;
};

}  // namespace

std::string device_mesh_code(const Plan& plan, const Layout& layout) {
  const bool splits_experts = has_experts(plan, layout) && layout.ep * layout.etp > 1;
  const bool lists_ranks = layout.device_order || splits_experts;
  std::string code = fmt::format(
      "import torch\nfrom torch.distributed.device_mesh import {}init_device_mesh\n\n"
      "device_type = \"cuda\" if torch.cuda.is_available() else \"cpu\"\n{}\n"
      "# The rest of the layout, which a mesh does not hold: your code must follow it.\n"
      "layout = {{\n",
      lists_ranks ? "DeviceMesh, " : "", MeshWriter(layout).run(splits_experts));
  const Facts facts = facts_of(plan, layout);
  for_each_layout_key([&](const auto& key) {
    const auto fact = facts.find(full_key(key.name));
    // The experts' degrees are in the meshes.
    if (fact == facts.end() || key.traits.applies == Applies::experts) return;
    code += fmt::format("    \"{}\": {},\n", key.name, python_literal(*fact));
  });
  return code + "}\n";
}

}  // namespace meshwright::interop
