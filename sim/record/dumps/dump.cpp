#include "sim/record/dumps/dump.h"

#include <algorithm>
#include <span>

#include "planner/base/console.h"
#include "planner/base/encoding.h"
#include "planner/base/spelling.h"
#include "sim/record/dumps/limits.h"

namespace meshwright::dumps {
namespace {

/// The root of a small broadcast finishes without its peers, but NCCL has 8 slots to a connection.
constexpr size_t kKeptInQueue = 16;

using Entries = std::span<const Entry>;

[[noreturn]] void refuse_overwritten() {
  throw Failure(Diagnostic{
      .rule = "input.dumps",
      .message = "its ring buffer has dropped the oldest pending op, and nothing tells what it was",
      .help = "raise TORCH_FR_BUFFER_SIZE, and run the job again"});
}

/// A batch is recorded as its ops, whose state never changes, and then this entry, with the state.
bool ends_batch(const Entry& entry) {
  const std::string_view name = entry.call.name;
  return name == "coalesced" || name == "ALLGATHER_coalesced" || name == "REDUCE_SCATTER_coalesced";
}

/// The entries of each call: one op, or a batch, whose entries have the same sequence numbers.
std::vector<std::vector<Entry>> calls_of(Entries entries) {
  std::vector<std::vector<Entry>> calls;
  std::map<std::string_view, size_t> latest;  // Another thread's ops may come between.
  for (const Entry& entry : entries) {
    const auto [found, is_first] = latest.try_emplace(entry.group);
    const Entry* last = is_first ? nullptr : &calls[found->second].back();
    if (last == nullptr || ends_batch(*last) || last->transfer_number != entry.transfer_number ||
        last->collective_number != entry.collective_number) {
      found->second = calls.size();
      calls.emplace_back();
    }
    calls[found->second].push_back(entry);
  }
  return calls;
}

/// `onlyActive` drops the entry that ends a finished batch and keeps its ops, which look pending.
void require_whole_batches(Entries entries) {
  const auto is_gap = [](const Entry& entry, const Entry& next) {
    return entry.direction != Direction::collective && next.record > entry.record + 1;
  };
  if (std::ranges::adjacent_find(entries, is_gap) == entries.end()) return;
  throw Failure(Diagnostic{
      .rule = "input.dumps",
      .message = "it omits finished ops, so it does not show which sends and receives are pending",
      .help = "dump with `onlyActive=False`"});
}

/// The name of each local id. Entries tell it for the groups that are still in the buffer. For the
/// others: local ids and numeric names both count groups in the order in which they were made.
std::map<int64_t, std::string_view> names_by_local_id(const Trace& trace) {
  std::map<int64_t, std::string_view> seen;
  for (const Entry& entry : trace.entries) seen[entry.local_id] = entry.group;
  std::map<int64_t, std::string_view> in_order;
  for (const auto& config : trace.configs) {
    const auto number = count_after("", config.first);
    if (!number) return seen;
    in_order[*number] = config.first;
  }
  // A group that was never used has no status, and may or may not have a config.
  const bool all_are_used = in_order.size() == trace.statuses.size();
  std::map<int64_t, std::string_view> inferred;
  auto status = trace.statuses.begin();
  for (const auto& named : in_order) {
    const int64_t id = all_are_used ? (status++)->first : std::ssize(inferred);
    inferred[id] = named.second;
  }
  const auto is_inferred = [&](const auto& id) { return inferred.contains(id.first); };
  const auto agrees = [&](const auto& id) {
    return is_inferred(id) && inferred[id.first] == id.second;
  };
  const bool holds =
      std::ranges::all_of(seen, agrees) && std::ranges::all_of(trace.statuses, is_inferred);
  return holds ? inferred : seen;
}

class DumpBuilder {
 public:
  DumpBuilder(const Trace& trace, Catalog& catalog) : trace_(trace), catalog_(catalog) {}

  Dump build() && {
    for (const auto& [name, config] : trace_.configs) group_named(name, config.description);
    const auto& entries = trace_.entries;
    dump_.is_whole = entries.empty() ? trace_.statuses.empty()
                                     : entries.back().record == std::ssize(entries) - 1;
    require_whole_batches(entries);
    int64_t position = 0;
    for (const auto& call : calls_of(entries)) add_call(call, position++);
    // Gloo's `pg_status` counts in other numbers than its entries.
    if (!dump_.is_whole && std::ranges::none_of(entries, &Entry::is_gloo)) add_dropped_ops();
    for (auto& entry : dump_.queues) keep(entry.second);
    return std::move(dump_);
  }

 private:
  size_t group_named(std::string_view name, std::string_view description) {
    const auto [found, is_new] = groups_.try_emplace(name);
    if (is_new) {
      const auto config = trace_.configs.find(name);
      found->second = catalog_.group(
          name, config != trace_.configs.end() ? config->second : Trace::Config{description, ""});
      dump_.groups.push_back(found->second);
      catalog_.count_ops(1);
    }
    return found->second;
  }

  void add_call(Entries call, int64_t position) {
    const Entry& last = call.back();
    const size_t index = group_named(last.group, last.description);
    ProcessGroup& group = catalog_.groups[index];
    group.is_gloo |= last.is_gloo;
    dump_.local_ids[index] = last.local_id;
    const Entries ops = call.first(call.size() - (ends_batch(last) ? 1 : 0));
    const bool may_be_cut = position == 0 && !dump_.is_whole && ends_batch(last);
    if (may_be_cut && !last.has_finished && ops.empty()) refuse_overwritten();
    if (may_be_cut && last.has_finished) return;

    Op op{last.call, last.collective_number, position, last.has_started, call.size() > 1};
    if (ops.empty() || ops[0].direction == Direction::collective) {
      if (!ops.empty()) op.call = ops[0].call;
      if (op.is_batched) op.call.name = last.call.name;
      return add({index}, op, last);
    }
    group.has_transfers = true;
    for (const Entry& each : ops) {
      if (each.direction == Direction::collective || each.peer >= std::ssize(group.members)) {
        refuse_dump(fmt::format("the peer of a {} is not among the listed members of group {}",
                                quote(each.call.name), quote(group.name)));
      }
      const Channel channel{index, each.direction, each.peer};
      op.call = each.call;
      op.number = ++transfers_[channel];
      add(channel, op, last);
    }
  }

  void add(const Channel& channel, const Op& op, const Entry& state) {
    Queue& queue = dump_.queues[channel];
    queue.issued = op.number;
    if (!state.has_finished) {
      if (queue.pending.size() < kKeptInQueue) queue.pending.push_back(op);
      return;
    }
    // NCCL runs a communicator's ops in order, and Gloo on several threads.
    if (!state.is_gloo) queue.pending.clear();
    if (!queue.pending.empty()) return;
    queue.finished = op.number;
    if (queue.recent.size() == kKeptInQueue) queue.recent.erase(queue.recent.begin());
    queue.recent.push_back(op);
  }

  /// `pg_status` still counts the ops that the buffer has dropped, but mixes the numbers of
  /// collectives with those of sends and receives.
  void add_dropped_ops() {
    const auto names = names_by_local_id(trace_);
    std::map<int64_t, const Entry*> oldest;
    std::set<int64_t> with_finished;
    std::set<int64_t> with_transfers;
    for (const Entry& entry : trace_.entries) {
      if (entry.transfer_number > 0) with_transfers.insert(entry.local_id);
      oldest.try_emplace(entry.local_id, &entry);
      if (entry.has_finished) with_finished.insert(entry.local_id);
    }
    for (const auto& [id, status] : trace_.statuses) {
      if (with_finished.contains(id)) continue;
      const Entry* first = oldest.contains(id) ? oldest[id] : nullptr;
      const auto name = names.find(id);
      if (name == names.end()) {
        if (status.enqueued > status.finished) refuse_overwritten();
        continue;
      }
      const size_t index = group_named(name->second, "");
      dump_.local_ids[index] = id;
      const int64_t next = status.finished + 1;
      if (first != nullptr && with_transfers.contains(id)) {
        const bool is_next = first->transfer_number == next || first->collective_number == next;
        if (first == trace_.entries.data() && !is_next && status.enqueued >= next) {
          refuse_overwritten();
        }
        continue;
      }
      const bool is_dropped =
          status.enqueued >= next && (first == nullptr || first->collective_number > next);
      Queue& queue = dump_.queues[{index}];
      queue.finished = first != nullptr && !is_dropped ? first->collective_number - 1 : next - 1;
      if (is_dropped) queue.pending.insert(queue.pending.begin(), {.number = next, .position = -1});
    }
  }

  /// The tree's texts go with it.
  void keep(Queue& queue) {
    for (std::vector<Op>* ops : {&queue.recent, &queue.pending}) {
      catalog_.count_ops(std::ssize(*ops));
      for (Op& op : *ops) {
        for (std::string_view* text : {&op.call.name, &op.call.dtype, &op.call.file}) {
          *text = catalog_.keep(*text);
        }
      }
    }
  }

  const Trace& trace_;
  Catalog& catalog_;
  Dump dump_;
  std::map<std::string_view, size_t> groups_;
  std::map<Channel, int64_t> transfers_;
};

}  // namespace

std::optional<Dump> read_dump(std::string_view bytes, Catalog& catalog) {
  const auto tree =
      bytes.starts_with('\x80') ? parse_pickle(bytes) : parse_json(decode_text(bytes));
  if (!tree) return std::nullopt;
  const Trace trace = read_trace(*tree, kReadsPerByte * std::ssize(bytes));
  return DumpBuilder(trace, catalog).build();
}

}  // namespace meshwright::dumps
