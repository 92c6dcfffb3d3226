#include <algorithm>
#include <map>
#include <ranges>

#include <fmt/format.h>

#include "exec/rank/warm_up_collectives.h"
#include "exec/rank/worker.h"

namespace meshwright {
namespace {

/// An op of each kind, and for an all-to-all of each direction, in an order that all members share.
using Samples = std::map<std::pair<OpKind, int>, Op>;

void add(Samples& samples, const Op& op) {
  samples.emplace(std::pair(op.kind, is_transfer(op.kind) ? 0 : op.get<Collective>().split_dim),
                  op);
}

std::map<CommunicatorId, Samples> communication_of(const Program& program, Rank rank) {
  std::map<CommunicatorId, Samples> all;
  for (Cursor cursor(program.role_of(rank)); !cursor.done(); ++cursor) {
    const Op& op = *(*cursor).op;
    if (!has_peers(op)) continue;
    Samples& samples = all[communicator_of(op, program.mesh, rank)];
    // c10d sends both kinds of all-to-all alike.
    const bool uneven = op.kind == OpKind::exchange_rows;
    add(samples, uneven ? Op{.kind = OpKind::all_to_all, .attributes = op.attributes} : op);
    if (group_of(op) == Group::ulysses) {
      add(samples, collective_op(OpKind::all_gather, Group::ulysses, op.get<Collective>().members));
    }
  }
  return all;
}

}  // namespace

void barrier(Worker& worker) {
  worker.stopwatch.waiting_in("all_reduce over world (the barrier between steps)", [&] {
    if (worker.store != nullptr) {
      const Op sum = collective_op(OpKind::all_reduce, Group::world, worker.mesh.world_size());
      WarmUpCollective(sum, worker.mesh, worker.rank, 1, worker.platform.device())
          .start(worker.communicator)
          ->wait();
    }
    worker.platform.synchronize();
  });
}

std::vector<std::string> warm_up(Worker& worker, const Program& program) {
  std::vector<std::string> groups;
  for (const auto& [id, samples] : communication_of(program, worker.rank)) {
    const std::string group(program.mesh.name(id.group));
    for (const Op& op : samples | std::views::values) {
      worker.stopwatch.waiting_in(
          fmt::format("{} over {} (warm-up)", name_of(op.kind), group), [&] {
            WarmUpCollective(op, program.mesh, worker.rank, 1, worker.platform.device())
                .start(worker.communicator)
                ->wait();
          });
    }
    worker.stopwatch.waiting_in(fmt::format("the warm-up of {}", group),
                                [&] { worker.platform.synchronize(); });
    if (std::ranges::find(groups, group) == groups.end()) groups.push_back(group);
  }
  return groups;
}

}  // namespace meshwright
