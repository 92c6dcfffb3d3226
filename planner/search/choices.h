#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/plan/plan.h"

// The values that a search tries for each key of `layout`. A written key has only its own.
// docs/search.md gives the reason for each value that is left out.
namespace meshwright {

/// A search widens only if nothing fits. `narrow` is `usual`, unless that is very many candidates.
enum class Breadth : uint8_t { narrow, usual, wide };

/// Each is the plan's layout with more keys filled in. They are not yet known to work.
using Trials = std::vector<PartialLayout>;

template <class T>
std::vector<T> fixed_or(const std::optional<T>& fixed, std::vector<T> open) {
  return fixed ? std::vector<T>{*fixed} : std::move(open);
}

/// The degrees, with `dp` undivided, and `ep` and `etp`.
Trials mesh_choices(const Plan& plan, Breadth breadth);

/// What `etp` resolves to on one of those.
int64_t etp_of(const PartialLayout& mesh, const Model& model);

/// In rising order.
std::vector<int64_t> micro_batch_choices(const Plan& plan, const PartialLayout& mesh);

struct Staging {
  std::optional<Schedule> schedule;
  std::optional<int64_t> virtual_stages;
  std::optional<std::vector<int64_t>> stage_layers;
};

/// The ways to cut the model for a pipeline of `pp` ranks, and to run it.
std::vector<Staging> staging_choices(const Plan& plan, int64_t pp);

/// Whether the host could take enough off a GPU to matter, even with all else sharded.
bool tries_host(const Plan& plan, Breadth breadth);

/// Where the weights and the optimizer's state live.
struct ShardingKind {
  int64_t zero;
  Offload offload;
  bool offload_optimizer;
};

std::vector<ShardingKind> sharding_kinds(const Plan& plan, const PartialLayout& mesh,
                                         bool with_host);

/// `mesh` with each of those kinds, and with the division of `dp` and `hsdp` filled in.
Trials sharding_choices(const Plan& plan, const PartialLayout& mesh, bool with_host);

}  // namespace meshwright
