#include "planner/mesh/wiring_values.h"

#include <fmt/format.h>

#include "planner/mesh/formula.h"

namespace meshwright {
namespace {

int64_t default_on(const Wiring& wiring, Wired key, const Mesh& mesh, Rank rank) {
  switch (key) {
    case Wired::data_rank:
    case Wired::noise_seed: return mesh[Group::dp].index_of(rank);
    case Wired::data_world: return mesh[Group::dp].size();
    case Wired::loss_scale: return 1;
    case Wired::grad_divisor:
    case Wired::expert_grad_divisor:
      return wiring.loss == LossMode::global_mean ? 1 : mesh[Group::dp_sp].size();
    case Wired::device: return rank % wiring.gpus_per_node;
    case Wired::data_seed:
    case Wired::init_seed: return 0;
  }
  return 0;
}

void require_usable(Wired key, int64_t value, Rank rank) {
  const auto fail = [&](std::string rule, std::string help) {
    throw Failure(
        Diagnostic{.rule = std::move(rule),
                   .key = plan_key(key),
                   .message = fmt::format("`{}` is {} on rank {}", name_of(key), value, rank),
                   .help = std::move(help),
                   .ranks = {rank}});
  };
  if (key == Wired::data_world && value < 1) {
    fail("data.world", "a sampler needs at least one shard; use `dp_size`");
  }
  if ((key == Wired::grad_divisor || key == Wired::expert_grad_divisor) && value == 0) {
    fail("gradient.zero_divisor",
         "`//` rounds down, so check what it divides; or remove the key for the right divisor");
  }
}

}  // namespace

bool is_written(const Wiring& wiring, Wired key) { return wiring.formulas[key] != nullptr; }

std::string plan_key(Wired key) { return fmt::format("wiring.{}", name_of(key)); }

int64_t value_on(const Wiring& wiring, Wired key, const Mesh& mesh, Rank rank) {
  if (key == Wired::expert_grad_divisor && !is_written(wiring, key)) key = Wired::grad_divisor;
  if (!is_written(wiring, key)) return default_on(wiring, key, mesh, rank);
  const Formula& formula = *wiring.formulas[key];
  try {
    return evaluate(formula, mesh, wiring.gpus_per_node, rank);
  } catch (const ExpressionError& error) {
    Diagnostic fault{"input.expression", plan_key(key),
                     fmt::format("`{}` {}", name_of(key), error.what()), error.help};
    if (!formula.is_list()) {
      fault.message = fmt::format("on rank {}, {}", rank, fault.message);
      fault.ranks = {rank};
    }
    throw Failure(fault);
  }
}

std::vector<int64_t> values_by_rank(const Wiring& wiring, Wired key, const Mesh& mesh) {
  std::vector<int64_t> values(mesh.world_size(), value_on(wiring, key, mesh, 0));
  if (is_written(wiring, key) && !may_vary(*wiring.formulas[key])) return values;
  for (Rank rank = 1; rank < mesh.world_size(); ++rank) {
    values[rank] = value_on(wiring, key, mesh, rank);
  }
  return values;
}

bool check_evaluable(const Wiring& wiring, const Layout& layout, Diagnostics& diagnostics) {
  const size_t before = diagnostics.size();
  for (const Wired key : every<Wired>()) {
    if (!is_written(wiring, key)) continue;
    const Mesh mesh(layout);
    const int64_t ranks = may_vary(*wiring.formulas[key]) ? mesh.world_size() : 1;
    try {
      for (Rank rank = 0; rank < ranks; ++rank) {
        require_usable(key, value_on(wiring, key, mesh, rank), rank);
      }
    } catch (const Failure& failure) {
      diagnostics.push_back(failure.diagnostics().front());
    }
  }
  return diagnostics.size() == before;
}

}  // namespace meshwright
