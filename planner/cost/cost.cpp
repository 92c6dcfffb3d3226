// Each class of ranks runs until it needs a time that another has not reached yet: that of a send,
// or of the last start of a collective. Communicators pair their ops by order, as NCCL's do.

#include "planner/cost/cost.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "planner/cluster/profile.h"
#include "planner/cost/op_costs.h"
#include "planner/cost/streams.h"
#include "planner/ir/rank_classes.h"

namespace meshwright {
namespace {

Cluster part_used(Cluster cluster, const Program& program) {
  cluster.gpus = program.mesh.world_size();
  return at_slowest_pace(std::move(cluster));
}

/// What the ranks of a program share: the costs of its blocks, and when its ops were started.
class SharedClocks {
 public:
  /// The `order`-th op of a communicator.
  struct Ticket {
    size_t communicator;
    size_t order;
    size_t starts;  ///< That it waits for: one send, or every member's.
  };

  SharedClocks(const Program& costed, const Cluster& cluster)
      : program(costed), classes(costed), network(part_used(cluster, costed)) {
    for (const Block* block : blocks_of(program)) {
      costs.emplace(block, op_costs_of(*block, network.cluster().gpu));
    }
  }

  double seconds_of(const OpCost& op_cost) {
    const auto [known, is_new] = seconds_.try_emplace(&op_cost);
    if (is_new) known->second = call_seconds(op_cost.collective, program.mesh, network);
    return known->second;
  }

  void post(const Ticket& ticket, double at) {
    Starts& starts = starts_[{ticket.communicator, ticket.order}];
    starts = {starts.count + 1, std::max(starts.latest, at)};
  }

  /// Nothing until all that it waits for are posted.
  [[nodiscard]] std::optional<double> latest_start(const Ticket& ticket) const {
    const auto found = starts_.find({ticket.communicator, ticket.order});
    if (found == starts_.end() || found->second.count < ticket.starts) return std::nullopt;
    return found->second.latest;
  }

  const Program& program;
  RankClasses classes;
  Network network;
  std::map<const Block*, BlockCosts> costs;

 private:
  struct Starts {
    size_t count = 0;
    double latest = 0;
  };
  std::map<const OpCost*, double> seconds_;
  std::map<std::pair<size_t, size_t>, Starts> starts_;
};

/// Runs the calls of one class op by op.
class RankClock {
 public:
  RankClock(SharedClocks& shared, int32_t index, TimelineWriter* writer)
      : shared_(shared),
        index_(index),
        role_(shared.classes.role(index)),
        writer_(writer),
        streams_(shared.network.cluster().gpu.constants.overlap_slowdown),
        cost_{shared.classes.rank(index)} {
    for (const Unit& unit : role_.code->units) {
      const Bytes& resident = shared.costs.at(unit.block.get()).resident;
      memory_.append({resident, resident});
    }
    cost_.lasting = total(memory_.net);
    if (writer_ != nullptr) writer_->begin_rank(index_, cost_.rank, memory_.net);
  }

  [[nodiscard]] bool done() const { return call_ == role_.schedule.size(); }
  [[nodiscard]] double end() const {
    return std::max(streams_.now(), std::ranges::max(free_at_.values));
  }

  /// Runs until it must wait for another class, but with `force` past the first such wait. Returns
  /// whether it moved.
  bool advance(bool force) {
    force_ = force;
    bool moved = false;
    for (; !done(); ++call_, invocation_ = 0, in_call_ = false, moved = true) {
      const Call& call = role_.schedule[call_];
      const Routine& routine = role_.code->chunks[call.chunk][call.phase];
      if (!in_call_ && !begin_call(call, routine)) return moved;
      for (; invocation_ < routine.size(); ++invocation_, op_ = 0) {
        const auto [index, entry] = routine[invocation_];
        const Unit& unit = role_.code->units[index];
        const std::vector<OpCost>& op_costs = shared_.costs.at(unit.block.get()).bodies[entry];
        for (; op_ < op_costs.size(); ++op_, moved = true) {
          const Instruction instruction{&unit.block->bodies[entry][op_], &unit, index, call};
          if (!issue(instruction, op_costs[op_])) return moved;
        }
      }
      end_call();
    }
    return moved;
  }

  RankCost take() {
    cost_.peak = memory_.peak;
    for (const auto& [collective, calls] : calls_) {
      add_traffic(collective, calls, shared_.program.mesh, shared_.network, cost_.traffic);
    }
    return std::move(cost_);
  }

 private:
  using Ticket = SharedClocks::Ticket;
  struct InFlight {
    Transit transit;
    SyncPoint start;
    std::optional<Ticket> ticket;  ///< If it cannot begin before other classes have started it.
  };

  Ticket next_ticket(const Op& op) {
    const size_t communicator = shared_.classes.communicator(op, index_);
    return {communicator, issued_[communicator]++,
            is_transfer(op.kind) ? 1 : shared_.classes.members(communicator).size()};
  }

  std::optional<double> await(const Ticket& ticket) {
    const auto latest = shared_.latest_start(ticket);
    return latest || !force_ ? latest : 0;
  }

  bool begin_call(const Call& call, const Routine& routine) {
    pacing_ = shared_.program.pacing[call.phase];
    if (pacing_.peers == PeerWait::before_call && inputs_.empty()) {
      for (const auto [unit, entry] : routine) {
        for (const Op& op : role_.code->units[unit].block->bodies[entry]) {
          if (op.kind == OpKind::receive && !is_turn(op)) inputs_.push_back(next_ticket(op));
        }
      }
    }
    double input_at = 0;
    for (const Ticket& ticket : inputs_) {
      const auto sent_at = await(ticket);
      if (!sent_at) return false;
      input_at = std::max(input_at, *sent_at);
    }
    force_ = force_ && inputs_.empty();
    inputs_.clear();
    streams_.begin_call(input_at, pacing_);
    if (writer_ != nullptr) writer_->begin_call(index_, call, streams_.now());
    return in_call_ = true;
  }

  void end_call() {
    const double stall = streams_.end_call();
    cost_.launching += stall;
    for (const Ticket& ticket : outputs_) shared_.post(ticket, streams_.sent_at());
    outputs_.clear();
    if (writer_ != nullptr) writer_->end_call(index_, stall, streams_.now());
  }

  /// False if the op is a wait for what another class has not started yet.
  bool issue(const Instruction& instruction, const OpCost& op_cost) {
    const Op& op = *instruction.op;
    auto awaited = in_flight_.end();
    if (op.kind == OpKind::wait) awaited = in_flight_.find(instruction.slot(handle_of(op)));
    if (awaited != in_flight_.end() && !settle(awaited->second)) return false;

    const double issued_at = streams_.now();
    streams_.issue({op_cost.seconds, op_cost.host});
    streams_.credit(op_cost.seconds);
    const double stall = streams_.await_host();
    cost_.compute += op_cost.seconds;
    cost_.kernels[kernel_kind_of(op.kind)] += op_cost.seconds;
    cost_.launching += stall;
    memory_.append(op_cost.footprint);
    Transit span{streams_.now() - op_cost.seconds, streams_.now()};
    if (writer_ != nullptr) {
      writer_->allocate(index_, issued_at, op_cost.footprint);
      writer_->stall(index_, stall, span.begin);
    }

    if (awaited != in_flight_.end()) {
      SyncPoint wait = awaited->second.start;
      wait.kind = SyncPoint::wait;
      cost_.exposed[wait.group] += streams_.pass(wait, 0, free_at_, awaited->second.transit);
      in_flight_.erase(awaited);
    } else if (is_communication(op.kind)) {
      span = start(instruction, op_cost);
    }
    if (writer_ != nullptr) writer_->run(index_, instruction, span);
    return true;
  }

  /// Puts off an op in flight until its last member has started it.
  bool settle(InFlight& op) {
    if (!op.ticket) return true;
    const auto latest = await(*op.ticket);
    if (!latest) return false;
    force_ = false;
    op.transit.end += std::max(0.0, *latest - op.transit.begin);
    free_at_[op.start.stream] = std::max(free_at_[op.start.stream], op.transit.end);
    return true;
  }

  /// Returns when the op is on the wire. A send is drawn on its receiver.
  Transit start(const Instruction& instruction, const OpCost& op_cost) {
    const Op& op = *instruction.op;
    auto counted = std::ranges::find(calls_, op_cost.collective, &CallCounts::value_type::first);
    if (counted == calls_.end()) counted = calls_.emplace(counted, op_cost.collective, 0);
    ++counted->second;

    const bool sends = op.kind == OpKind::send;
    InFlight started{.start = {.cover = op_cost.cover,
                               .kind = sends                        ? SyncPoint::send
                                       : op.kind == OpKind::receive ? SyncPoint::receive
                                                                    : SyncPoint::start,
                               .stream = op.stream,
                               .group = op_cost.collective.group}};
    const double seconds = shared_.seconds_of(op_cost);
    cost_.exposed[started.start.group] +=
        streams_.pass(started.start, seconds, free_at_, started.transit);

    if (pacing_.peers == PeerWait::at_each_op && shared_.classes.crosses(op)) {
      started.ticket = next_ticket(op);
      if (op.kind != OpKind::receive) {
        shared_.post(*started.ticket, sends ? streams_.sent_at() : started.transit.begin);
      }
    } else if (pacing_.peers == PeerWait::before_call && sends && !is_turn(op)) {
      outputs_.push_back(next_ticket(op));
    }
    if (sends) return {};
    in_flight_[instruction.slot(handle_of(op))] = started;
    return {std::max(0.0, started.transit.end - seconds), started.transit.end};
  }

  using CallCounts = std::vector<std::pair<CollectiveCall, double>>;

  SharedClocks& shared_;
  int32_t index_;
  const Role& role_;
  TimelineWriter* writer_;

  size_t call_ = 0;
  size_t invocation_ = 0;
  size_t op_ = 0;
  bool in_call_ = false;
  bool force_ = false;
  Pacing pacing_;

  Streams streams_;
  FreeAt free_at_;
  std::map<Slot, InFlight> in_flight_;
  std::map<size_t, size_t> issued_;  ///< By communicator.
  std::vector<Ticket> inputs_, outputs_;
  Footprint memory_;
  CallCounts calls_;
  RankCost cost_;
};

ProgramCost run_clocks(SharedClocks& shared, TimelineWriter* writer) {
  std::vector<RankClock> clocks;
  clocks.reserve(shared.classes.size());
  for (int32_t index = 0; index < shared.classes.size(); ++index) {
    clocks.emplace_back(shared, index, writer);
  }
  while (!std::ranges::all_of(clocks, &RankClock::done)) {
    bool moved = false;
    for (RankClock& clock : clocks) moved = clock.advance(false) || moved;
    if (!moved) std::ranges::find_if_not(clocks, &RankClock::done)->advance(true);
  }
  ProgramCost whole;
  whole.ranks.reserve(clocks.size());
  for (RankClock& clock : clocks) {
    whole.seconds = std::max(whole.seconds, clock.end());
    whole.ranks.push_back(clock.take());
  }
  return whole;
}

}  // namespace

ProgramCost cost(const Program& program, const Cluster& cluster) {
  SharedClocks shared(program, cluster);
  return run_clocks(shared, nullptr);
}

Timeline timeline_of(const Program& program, const Cluster& cluster, int64_t most_ops,
                     double pace) {
  SharedClocks shared(program, cluster);
  TimelineWriter writer(program, most_ops, pace);
  return writer.take(run_clocks(shared, &writer).seconds);
}

// The greatest of n normal deviates is near the root of 2 ln n. A profile already holds the times
// of the slowest rank that it ran on.
Cluster at_slowest_pace(Cluster cluster) {
  const auto greatest = [](int64_t gpus) {
    return std::sqrt(2 * std::log(static_cast<double>(gpus)));
  };
  const Profile* profile = cluster.gpu.profile.get();
  const int64_t timed = times_kernels(profile) ? std::min(profile->world_size, cluster.gpus) : 1;
  cluster.gpu.slowdown *=
      1 + cluster.gpu.constants.speed_spread * (greatest(cluster.gpus) - greatest(timed));
  return cluster;
}

}  // namespace meshwright
