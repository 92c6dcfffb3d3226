#include "sim/record/dumps/waits.h"

#include <algorithm>
#include <array>
#include <limits>
#include <set>
#include <tuple>

#include "sim/record/dumps/limits.h"

namespace meshwright::dumps {
namespace {

/// A rank stands at its oldest pending op, unless a later one has finished: then the older runs on
/// a stream of its own, and the rank has reached both it and the next.
void add_reached_ops(const Dump& dump, std::set<const Op*>& reached) {
  int64_t last_finished = std::numeric_limits<int64_t>::min();
  for (const auto& [channel, queue] : dump.queues) {
    if (!queue.recent.empty())
      last_finished = std::max(last_finished, queue.recent.back().position);
  }
  int64_t front = std::numeric_limits<int64_t>::max();
  for (const auto& [channel, queue] : dump.queues) {
    for (const Op& op : queue.pending) {
      if (op.position > last_finished) front = std::min(front, op.position);
    }
  }
  for (const auto& [channel, queue] : dump.queues) {
    if (queue.pending.empty()) continue;
    const Op& op = queue.pending[0];
    if (op.position <= front || op.has_started) reached.insert(&op);
  }
}

const Op* op_numbered(const Queue* queue, int64_t number) {
  if (queue == nullptr) return nullptr;
  for (const std::vector<Op>* ops : {&queue->pending, &queue->recent}) {
    const auto found = std::ranges::find(*ops, number, &Op::number);
    if (found != ops->end()) return &*found;
  }
  return nullptr;
}

/// If a peer's op has started then timing is on, and this one's GPU has not reached it.
bool is_only_scheduled(const Op& op) { return !op.has_started && op.position >= 0; }

/// Some members of these can finish before others have come.
bool has_root(std::string_view name) {
  return name == "broadcast" || name == "reduce" || name == "gather" || name == "scatter";
}

/// What the members of a collective must agree on. The recorder holds neither roots nor reductions.
auto signature(const Op& op) {
  std::string_view name = op.call.name;
  // A list and a flat tensor lead to the same call of NCCL.
  if (name == "_all_gather_base") name = "all_gather";
  if (name == "_reduce_scatter_base") name = "reduce_scatter";
  const bool is_sized = has_equal_inputs(op);
  const bool is_typed = is_sized || name == "all_to_all";
  return std::tuple(name, is_typed ? op.call.dtype : "", is_sized ? op.call.inputs : 0);
}

/// Those outside the largest set that agrees, or all if no set is the largest.
std::vector<Rank> differing_ranks(const std::vector<RankOp>& issued) {
  std::map<decltype(signature(Op{})), size_t> votes;
  for (const RankOp& each : issued) ++votes[signature(*each.op)];
  if (votes.size() < 2) return {};
  size_t most = 0;
  for (const auto& vote : votes) most = std::max(most, vote.second);
  const bool is_tie =
      std::ranges::count_if(votes, [&](const auto& vote) { return vote.second == most; }) > 1;
  std::vector<Rank> ranks;
  for (const auto& [rank, op] : issued) {
    if (is_tie || votes[signature(*op)] < most) ranks.push_back(rank);
  }
  return ranks;
}

/// Its splits are not recorded, but what all members send is what all receive.
bool is_unbalanced_all_to_all(const std::vector<RankOp>& issued) {
  uint64_t excess = 0;
  for (const auto& [rank, op] : issued) {
    if (op->call.name != "all_to_all") return false;
    excess += static_cast<uint64_t>(op->call.inputs - op->call.outputs);
  }
  return excess != 0;
}

std::optional<Wait> collective_wait(const DumpedJob& job, const std::set<const Op*>& reached,
                                    Wait wait) {
  const ProcessGroup& group = job.group(wait.channel.group);
  const Op& own = *wait.waiting[0].op;
  const bool is_timed =
      std::ranges::any_of(wait.waiting, [](const RankOp& each) { return each.op->has_started; });
  if (is_timed) {
    std::erase_if(wait.waiting, [](const RankOp& each) { return is_only_scheduled(*each.op); });
  }
  for (const RankOp& each : wait.waiting) wait.pending.push_back(each.rank);
  bool has_finished_somewhere = false;
  for (const Rank rank : group.members) {
    const Queue* queue = job.queue(rank, wait.channel);
    const Op* op = op_numbered(queue, own.number);
    if (op != nullptr && !op->call.name.empty()) wait.issued.push_back({rank, op});
    if (!job.dumps.contains(rank)) {
      wait.unknown.push_back(rank);
    } else if (queue != nullptr && queue->finished >= own.number) {
      has_finished_somewhere = true;
    } else if (!reached.contains(op) || (is_timed && is_only_scheduled(*op))) {
      wait.awaited.push_back(rank);
    }
  }
  if (has_finished_somewhere && !has_root(own.call.name)) wait.unknown.clear();
  wait.differing = differing_ranks(wait.issued);
  if (wait.differing.empty() && group.is_listed && wait.issued.size() == group.members.size() &&
      is_unbalanced_all_to_all(wait.issued)) {
    wait.differing = group.members;
  }
  // Gloo wakes the caller first and retires the op after, so a dump may fall between the two.
  if (group.is_gloo && has_finished_somewhere && wait.is_ready()) return std::nullopt;
  return wait;
}

/// `p2p_seq_id` counts a rank's transfers with all its peers, so it pairs nothing. Two whole dumps
/// are paired by counting within the pair; others, by taking the oldest that is pending.
std::optional<Wait> transfer_wait(const DumpedJob& job, const std::set<const Op*>& reached,
                                  Wait wait, int64_t own_place) {
  const auto [rank, own] = wait.waiting[0];
  const Rank peer = job.group(wait.channel.group).members[wait.channel.peer];
  wait.issued = wait.waiting;
  wait.pending = {rank};
  if (!job.dumps.contains(peer)) {
    wait.unknown = {peer};
    return wait;
  }
  const bool is_send = wait.channel.direction == Direction::send;
  const Queue* queue = job.queue(
      peer, {wait.channel.group, is_send ? Direction::receive : Direction::send, own_place});
  const bool is_counted = job.dumps.at(rank).is_whole && job.dumps.at(peer).is_whole;
  const Op* other = is_counted                                    ? op_numbered(queue, own->number)
                    : queue != nullptr && !queue->pending.empty() ? queue->pending.data()
                                                                  : nullptr;
  const bool has_finished = is_counted && queue != nullptr && queue->finished >= own->number;
  if (!has_finished) {
    const bool is_reached = reached.contains(other);
    if (is_reached && other->has_started && is_only_scheduled(*own)) return std::nullopt;
    const bool has_come = is_reached && !(own->has_started && is_only_scheduled(*other));
    (has_come ? wait.pending : wait.awaited).push_back(peer);
  }
  if (other == nullptr) return wait;
  wait.issued.push_back({peer, other});
  // A part of a pending batch may have finished, and its peer be at the next.
  const bool is_paired = is_counted || (!own->is_batched && !other->is_batched);
  if (is_paired &&
      (own->call.inputs != other->call.inputs || own->call.dtype != other->call.dtype)) {
    wait.differing = {rank, peer};
  }
  return wait;
}

}  // namespace

bool has_equal_inputs(const Op& op) {
  constexpr auto kEqual = std::to_array<std::string_view>(
      {"all_reduce", "broadcast", "reduce", "all_gather", "_all_gather_base", "reduce_scatter",
       "_reduce_scatter_base", "allreduce_coalesced", "all_gather_into_tensor_coalesced",
       "reduce_scatter_tensor_coalesced", "send", "recv"});
  return std::ranges::find(kEqual, op.call.name) != kEqual.end();
}

std::vector<Wait> find_waits(const DumpedJob& job) {
  std::set<const Op*> reached;
  for (const auto& [rank, dump] : job.dumps) add_reached_ops(dump, reached);

  std::vector<Wait> waits;
  std::map<std::pair<size_t, int64_t>, std::vector<RankOp>> collectives;
  std::map<size_t, std::map<Rank, int64_t>> places;
  for (const auto& [rank, dump] : job.dumps) {
    for (const auto& [channel, queue] : dump.queues) {
      const Op* op = queue.pending.data();
      if (queue.pending.empty() || !reached.contains(op)) continue;
      if (channel.direction == Direction::collective) {
        collectives[{channel.group, op->number}].push_back({rank, op});
        continue;
      }
      auto& place = places[channel.group];
      if (place.empty()) {
        for (const Rank member : job.group(channel.group).members) {
          place.emplace(member, std::ssize(place));
        }
      }
      if (auto wait = transfer_wait(job, reached, {channel, {{rank, op}}}, place.at(rank))) {
        waits.push_back(std::move(*wait));
      }
    }
  }
  int64_t members = 0;
  for (auto& [key, waiting] : collectives) {
    members += std::ssize(job.group(key.first).members);
    require_within(members, kMembers, "members of pending ops");
    if (auto wait = collective_wait(job, reached, {{key.first}, std::move(waiting)})) {
      waits.push_back(std::move(*wait));
    }
  }
  return waits;
}

}  // namespace meshwright::dumps
