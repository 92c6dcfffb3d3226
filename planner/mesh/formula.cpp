#include "planner/mesh/formula.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "planner/base/quantity.h"

namespace meshwright {
namespace {

struct RankVariable {
  enum Kind : uint8_t {
    index,
    size,
    local_rank,
    node_rank,
    gpus_per_node,
    num_micro_batches,
    micro_batch_size
  };
  std::string name;
  Kind kind;
  Group group = Group::world;
};

/// Seven of the job, and a rank and a size for each group and for `cp`.
constexpr size_t kRankVariables = 7 + 2 * (static_cast<size_t>(kFirstInternalGroup) + 1);

const std::vector<RankVariable>& variables() {
  static const auto all = [] {
    std::vector<RankVariable> known{{"rank", RankVariable::index},
                                    {"world_size", RankVariable::size},
                                    {"local_rank", RankVariable::local_rank},
                                    {"node_rank", RankVariable::node_rank},
                                    {"gpus_per_node", RankVariable::gpus_per_node},
                                    {"num_micro_batches", RankVariable::num_micro_batches},
                                    {"micro_batch_size", RankVariable::micro_batch_size}};
    const auto add = [&](std::string_view name, Group group) {
      known.push_back({fmt::format("{}_rank", name), RankVariable::index, group});
      known.push_back({fmt::format("{}_size", name), RankVariable::size, group});
    };
    for (const Group group : every<Group>()) {
      if (group < kFirstInternalGroup) add(name_of(group), group);
    }
    add("cp", Group::ring);
    return known;
  }();
  return all;
}

int64_t value_of(const RankVariable& variable, const Mesh& mesh, int64_t gpus_per_node, Rank rank) {
  switch (variable.kind) {
    case RankVariable::index:
      return variable.group == Group::world ? rank : mesh[variable.group].index_of(rank);
    case RankVariable::size: return mesh[variable.group].size();
    case RankVariable::local_rank: return rank % gpus_per_node;
    case RankVariable::node_rank: return rank / gpus_per_node;
    case RankVariable::gpus_per_node: return gpus_per_node;
    case RankVariable::num_micro_batches: return mesh.num_micro_batches();
    case RankVariable::micro_batch_size: return mesh.micro_batch_size();
  }
  return 0;
}

}  // namespace

Formula parse_formula(std::string_view text) {
  std::array<std::string_view, kRankVariables> known;
  std::ranges::transform(variables(), known.begin(), &RankVariable::name);
  Formula formula{std::string(text), parse_expression(text, known)};
  for (const auto& [code, operand] : formula.expression.postfix) {
    if (code == Expression::Code::variable &&
        std::ranges::count(formula.variables, static_cast<size_t>(operand)) == 0) {
      formula.variables.push_back(operand);
    }
  }
  return formula;
}

bool may_vary(const Formula& formula) {
  return formula.is_list() || std::ranges::any_of(formula.variables, [](size_t index) {
           const RankVariable::Kind kind = variables()[index].kind;
           return kind == RankVariable::index || kind == RankVariable::local_rank ||
                  kind == RankVariable::node_rank;
         });
}

bool mentions(const Formula& formula, std::string_view name) {
  return std::ranges::any_of(formula.variables,
                             [&](size_t index) { return variables()[index].name == name; });
}

Formula with_batching_of(const Layout& layout, Formula formula) {
  for (Expression::Term& term : formula.expression.postfix) {
    if (term.code != Expression::Code::variable) continue;
    const RankVariable::Kind kind = variables()[term.operand].kind;
    if (kind == RankVariable::num_micro_batches) {
      term = {Expression::Code::number, layout.num_micro_batches};
    } else if (kind == RankVariable::micro_batch_size) {
      term = {Expression::Code::number, layout.micro_batch_size};
    }
  }
  return formula;
}

int64_t evaluate(const Formula& formula, const Mesh& mesh, int64_t gpus_per_node, Rank rank) {
  if (formula.is_list()) {
    if (std::ssize(formula.by_rank) == mesh.world_size()) return formula.by_rank[rank];
    throw ExpressionError(
        fmt::format("lists {} for {}", format_count(std::ssize(formula.by_rank), "integer"),
                    format_count(mesh.world_size(), "rank")),
        "give one integer for each rank, or an expression");
  }
  std::array<int64_t, kRankVariables> values{};
  for (const size_t index : formula.variables) {
    values[index] = value_of(variables()[index], mesh, gpus_per_node, rank);
  }
  return evaluate(formula.expression, values);
}

}  // namespace meshwright
