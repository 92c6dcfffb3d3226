#include <set>

#include <fmt/format.h>

#include "exec/rank/warm_up_collectives.h"
#include "exec/rank/worker.h"

namespace meshwright {
namespace {

constexpr int64_t kUntimedRounds = 2;

/// Of groups with the same members, the first of these gives its name.
constexpr std::array kGroups{
    Group::tp, Group::sp,       Group::ulysses,      Group::ring,       Group::cfg,
    Group::dp, Group::dp_shard, Group::dp_replicate, Group::fsdp,       Group::dp_sp,
    Group::ep, Group::etp,      Group::expert_dp,    Group::expert_fsdp};

constexpr std::array kCollectives{OpKind::all_reduce, OpKind::all_gather, OpKind::reduce_scatter,
                                  OpKind::all_to_all};

/// Each stage receives from the one before and sends to the next. This is the order of their
/// communicators, so they can be made on first use.
std::vector<Op> shift_along_pipeline(int64_t stage, int64_t stages) {
  std::vector<Op> ops;
  if (stage > 0) ops.push_back({OpKind::receive, {}, {}, Transfer{-1, Channel::forward}});
  if (stage + 1 < stages) ops.push_back({OpKind::send, {}, {}, Transfer{1, Channel::forward}});
  return ops;
}

class Sweeper {
 public:
  Sweeper(Worker& worker, const Sweep& sweep, DType dtype)
      : worker_(worker), sweep_(sweep), dtype_(dtype) {}

  /// Times `ops` running together, which is named after `kind`.
  CollectiveCurve curve(OpKind kind, Group group, const std::vector<Op>& ops) {
    CollectiveCurve curve{timed_as(kind), std::string(name_of(group)), worker_.mesh[group]};
    const auto options = at::TensorOptions(worker_.platform.device()).dtype(scalar_type(dtype_));
    for (int64_t bytes = sweep_.min_bytes; bytes <= sweep_.max_bytes; bytes *= 4) {
      std::vector<WarmUpCollective> warm_up_collectives;
      warm_up_collectives.reserve(ops.size());
      for (const Op& op : ops) {
        warm_up_collectives.emplace_back(op, worker_.mesh, worker_.rank,
                                         ceil_div(bytes, bytes_of(dtype_)), options);
      }
      const std::string what =
          fmt::format("{} over {}, of {} bytes", name_of(kind), curve.group, bytes);
      repeat(warm_up_collectives, kUntimedRounds, what);
      barrier(worker_);
      curve.timings.push_back({warm_up_collectives.front().bytes(),
                               slowest(repeat(warm_up_collectives, sweep_.iterations, what))});
    }
    return curve;
  }

 private:
  /// Returns the seconds that one round takes.
  double repeat(const std::vector<WarmUpCollective>& warm_up_collectives, int64_t rounds,
                const std::string& what) {
    const auto begin = worker_.platform.mark();
    for (int64_t round = 0; round < rounds; ++round) {
      worker_.stopwatch.waiting_in(what, [&] {
        std::vector<std::unique_ptr<Work>> started;
        started.reserve(warm_up_collectives.size());
        for (const WarmUpCollective& warm_up : warm_up_collectives)
          started.push_back(warm_up.start(worker_.communicator));
        for (const auto& work : started) work->wait();
      });
    }
    const auto end = worker_.platform.mark();
    worker_.stopwatch.waiting_in(what, [&] { worker_.platform.synchronize(); });
    return end->seconds_since(*begin) / static_cast<double>(rounds);
  }

  double slowest(double own) {
    const int64_t ranks = worker_.mesh.world_size();
    const Op gather = collective_op(OpKind::all_gather, Group::world, ranks);
    const Tensor source = at::full({1, 1}, own, worker_.platform.device());
    const Message message{gather, {Group::world}, source, {1, ranks}, source.options()};
    double most = 0;
    worker_.stopwatch.waiting_in("all_gather over world, of the times", [&] {
      most = worker_.communicator.start(message)->wait().max().item<double>();
    });
    return most;
  }

  Worker& worker_;
  Sweep sweep_;
  DType dtype_;
};

}  // namespace

std::vector<CollectiveCurve> time_collectives(Worker& worker, const Sweep& sweep, DType dtype) {
  Sweeper sweeper(worker, sweep, dtype);
  std::vector<CollectiveCurve> curves;
  std::set<Grouping> timed;
  for (const Group group : kGroups) {
    const Grouping& grouping = worker.mesh[group];
    if (grouping.size() == 1 || !timed.insert(grouping).second) continue;
    for (const OpKind kind : kCollectives) {
      curves.push_back(sweeper.curve(kind, group, {collective_op(kind, group, grouping.size())}));
    }
  }
  if (const Grouping& stages = worker.mesh[Group::pp]; stages.size() > 1) {
    curves.push_back(
        sweeper.curve(OpKind::send, Group::pp,
                      shift_along_pipeline(stages.index_of(worker.rank), stages.size())));
  }
  return curves;
}

}  // namespace meshwright
