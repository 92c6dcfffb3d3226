#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/limits.h"
#include "sim/rules/rules.h"

namespace meshwright {
namespace {

constexpr std::string_view kHelp = "correct the layer or pass that emits the op";

std::string place_of(const Block& block) { return block.name.empty() ? "" : " in " + block.name; }

void check_collective(const Op& op, const Block& block, const Mesh& mesh, Rank rank,
                      Diagnostics& diagnostics) {
  const auto& collective = op.get<Collective>();
  const Grouping& grouping = mesh[collective.group];
  const auto report = [&](std::string rule, const std::string& fault, std::vector<Rank> ranks) {
    diagnostics.push_back(
        {.rule = std::move(rule),
         .key = "layout",
         .message = fmt::format("{} over {}{} {}", name_of(op.kind), mesh.name(collective.group),
                                place_of(block), fault),
         .help = std::string(kHelp),
         .ranks = std::move(ranks)});
  };
  const Shape& source = block.values[source_of(op)].shape;
  const auto sizes = [&](const Shape& shape, Rank on) { return sizes_on(shape, mesh, on); };

  if (collective.members != grouping.size()) {
    report("mesh.group_size",
           fmt::format("is written for {} ranks, but that group has {}", collective.members,
                       grouping.size()),
           {rank});
    return;
  }
  if (op.kind == OpKind::exchange_rows) return;  // Its sizes are settled as it runs.
  const Shape& result = block.values[handle_of(op)].shape;
  if (result != result_shape(op.kind, collective, source)) {
    report("shape.collective",
           fmt::format("cannot turn {} into {}", sizes(source, rank), sizes(result, rank)), {rank});
    return;
  }
  if (std::ranges::none_of(source,
                           [](const Size& s) { return s.bound().varies_over().has_value(); }))
    return;
  for (const Rank member : grouping.members(rank)) {
    if (sizes(source, member) == sizes(source, rank)) continue;
    report("shape.collective",
           fmt::format("gets {} from rank {} but {} from rank {}", sizes(source, rank), rank,
                       sizes(source, member), member),
           {rank, member});
    return;
  }
}

/// Whether the rank is in the op's group, and the peer of a send or a receive too.
bool check_peer(const Op& op, const Block& block, const Mesh& mesh, Rank rank,
                Diagnostics& diagnostics) {
  const Group group = group_of(op);
  std::string fault = fmt::format("is over {}, which leaves that rank out", mesh.name(group));
  if (mesh[group].has(rank)) {
    if (!is_transfer(op.kind)) return true;
    const int64_t hop = op.get<Transfer>().hop;
    const int64_t peer = mesh[group].index_of(rank) + hop;
    if (hop != 0 && peer >= 0 && peer < mesh[group].size()) return true;
    fault = hop == 0 ? "is addressed to itself"
                     : fmt::format("is addressed to member {} of {}, which has {}", peer,
                                   mesh.name(group), mesh[group].size());
  }
  diagnostics.push_back(
      {.rule = "mesh.peer",
       .key = "layout.pp",
       .message = fmt::format("rank {}'s {}{} {}", rank, name_of(op.kind), place_of(block), fault),
       .help = std::string(kHelp),
       .ranks = {rank}});
  return false;
}

}  // namespace

void check_groups(const Program& program, const RankClasses& classes, Diagnostics& diagnostics) {
  std::map<const Block*, int32_t> last_checked_for;
  for (int32_t index = 0; index < classes.size(); ++index) {
    const Rank rank = classes.rank(index);
    for (const Unit& unit : classes.role(index).code->units) {
      const Block& block = *unit.block;
      const auto [last, is_new] = last_checked_for.try_emplace(&block, index);
      if (!is_new && std::exchange(last->second, index) == index) continue;
      for (const Body& body : block.bodies.values) {
        for (const Op& op : body) {
          if (!is_communication(op.kind) || op.kind == OpKind::copy) continue;
          if (check_peer(op, block, program.mesh, rank, diagnostics) && is_new &&
              !is_transfer(op.kind)) {
            check_collective(op, block, program.mesh, rank, diagnostics);
          }
        }
      }
      if (std::ssize(diagnostics) >= limits::kFaults) return;
    }
  }
}

Diagnostics verify(const Program& program) {
  RankClasses classes(program);
  Diagnostics diagnostics;
  check_groups(program, classes, diagnostics);
  if (diagnostics.empty()) check_matching(program, classes, diagnostics);
  return diagnostics;
}

}  // namespace meshwright
