#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/limits.h"
#include "sim/rules/rules.h"

namespace meshwright {
namespace {

constexpr std::string_view kHelp = "correct the layer or pass that emits the op";

std::string place_of(const Block& block) { return block.name.empty() ? "" : " in " + block.name; }

/// Two members of a group, among those of `rank`'s role, for which a size differs. The size follows
/// a rank's index in another group, so each member of that leads to a group to look at.
std::optional<std::pair<Rank, Rank>> find_unequal(const LocalInt& size, const Grouping& grouping,
                                                  const Program& program, Rank rank,
                                                  int64_t& visits) {
  const auto over = size.varies_over();
  if (!over) return std::nullopt;
  const Mesh& mesh = program.mesh;
  std::set<Rank> seen;
  for (const Rank one : mesh[*over].members(rank)) {
    ++visits;
    if (!grouping.has(one) || &program.role_of(one) != &program.role_of(rank) ||
        !seen.insert(grouping.member(one, 0)).second)
      continue;
    visits += grouping.size();
    for (const Rank other : grouping.members(one)) {
      if (size.on(mesh, other) != size.on(mesh, one)) return std::pair(one, other);
    }
  }
  if (visits <= limits::kClassVisits) return std::nullopt;
  throw Failure(Diagnostic{.rule = "input.limit",
                           .message = "too many collectives have sizes that differ between ranks",
                           .help = "put what repeats in a block"});
}

void check_collective(const Op& op, const Block& block, const Program& program, Rank rank,
                      int64_t& visits, Diagnostics& diagnostics) {
  const Mesh& mesh = program.mesh;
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
  for (const Size& size : source) {
    const auto unequal = find_unequal(size.bound(), grouping, program, rank, visits);
    if (!unequal) continue;
    const auto [one, other] = *unequal;
    report("shape.collective",
           fmt::format("gets {} from rank {} but {} from rank {}", sizes(source, one), one,
                       sizes(source, other), other),
           {one, other});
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
  int64_t visits = 0;
  for (int32_t index = 0; index < classes.size(); ++index) {
    const Rank rank = classes.rank(index);
    for (const Unit& unit : classes.role(index).code->units) {
      const Block& block = *unit.block;
      const auto [last, is_new] = last_checked_for.try_emplace(&block, index);
      if (!is_new && std::exchange(last->second, index) == index) continue;
      for (const Body& body : block.bodies.values) {
        for (const Op& op : body) {
          if (!has_peers(op)) continue;
          if (check_peer(op, block, program.mesh, rank, diagnostics) && is_new &&
              !is_transfer(op.kind)) {
            check_collective(op, block, program, rank, visits, diagnostics);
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
