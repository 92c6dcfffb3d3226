#include "sim/record/dumps/diagnose.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/base/spelling.h"
#include "sim/record/dumps/roots.h"

namespace meshwright::dumps {
namespace {

constexpr size_t kMostClauses = 4;

/// The first few, and a count of the rest.
template <class Items, class Describe>
std::string clauses(const Items& items, std::string_view between, Describe describe) {
  std::vector<std::string> shown;
  for (const auto& item : items) {
    if (shown.size() == kMostClauses) {
      shown.push_back(fmt::format("and {} more", format_count(std::ssize(items) - kMostClauses)));
      break;
    }
    shown.push_back(describe(item));
  }
  return fmt::to_string(fmt::join(shown, between));
}

/// `rank 3 waits`, `ranks 2, 3 wait`.
std::string subject(const std::vector<Rank>& ranks, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", format_ranks(ranks), ranks.size() == 1 ? one : many);
}

std::string describe_group(const ProcessGroup& group) {
  if (group.is_default()) return "the default group";
  const bool is_described = !group.description.empty() && group.description != "undefined";
  const std::string name = group.axis.empty()
                               ? "group " + quote(is_described ? group.description : group.name)
                               : group.axis;
  return fmt::format("{} ({}{})", name, group.is_listed ? "" : "at least ",
                     format_ranks(group.members));
}

std::string describe_op(const DumpedJob& job, const Channel& channel, const Op& op) {
  const ProcessGroup& group = job.group(channel.group);
  if (channel.direction == Direction::collective) {
    return fmt::format("{} #{} of {}", op.call.name.empty() ? "op" : quote(op.call.name), op.number,
                       describe_group(group));
  }
  return fmt::format("{} {} rank {} in {}", quote(op.call.name),
                     channel.direction == Direction::send ? "to" : "from",
                     group.members[channel.peer], describe_group(group));
}

std::string describe_waiters(const DumpedJob& job, const Cause& cause) {
  return clauses(cause.waits, "; ", [&](const Wait* wait) {
    return fmt::format("{} in {}", subject(ranks_in(wait->waiting), "waits", "wait"),
                       describe_wait(job, *wait));
  });
}

/// The stall lies between this op and the one that its peers wait in.
std::string describe_last_op(const DumpedJob& job, Rank rank) {
  const Op* last = nullptr;
  Channel its_channel;
  for (const auto& [channel, queue] : job.dumps.at(rank).queues) {
    if (queue.recent.empty() ||
        (last != nullptr && last->position > queue.recent.back().position)) {
      continue;
    }
    last = &queue.recent.back();
    its_channel = channel;
  }
  if (last == nullptr) return {};
  const Call& call = last->call;
  return fmt::format(". Rank {} last finished {}{}", rank, describe_op(job, its_channel, *last),
                     call.file.empty() ? "" : fmt::format(", at {}:{}", call.file, call.line));
}

std::string describe_mismatch(const DumpedJob& job, const Wait& wait) {
  std::map<std::string, std::vector<Rank>> callers;
  for (const auto& [rank, op] : wait.issued) {
    const Call& call = op->call;
    std::string text = quote(call.name);
    if (has_equal_inputs(*op)) {
      text += fmt::format(" of {} × {}", format_count(call.inputs), quote(call.dtype));
    } else if (call.name == "all_to_all") {
      text += fmt::format(" of {} × {} into {}", format_count(call.inputs), quote(call.dtype),
                          format_count(call.outputs));
    }
    callers[text].push_back(rank);
  }
  std::vector<std::pair<std::string, std::vector<Rank>>> fewest_first(callers.begin(),
                                                                      callers.end());
  std::ranges::stable_sort(fewest_first, {}, [](const auto& each) { return each.second.size(); });
  const bool is_collective = wait.channel.direction == Direction::collective;
  return fmt::format(
      "{} {}, {}", is_collective ? fmt::format("as op #{} of", wait.waiting[0].op->number) : "in",
      describe_group(job.group(wait.channel.group)),
      clauses(fewest_first, ", but ", [](const auto& each) {
        return fmt::format("{} {}", subject(each.second, "calls", "call"), each.first);
      }));
}

Diagnostic finding(const Cause& cause, std::string rule, std::string message, std::string help) {
  std::vector<RankOp> ops;
  for (const Wait* wait : cause.waits) {
    const std::vector<RankOp>& there = rule == "schedule.mismatch" ? wait->issued : wait->waiting;
    ops.insert(ops.end(), there.begin(), there.end());
  }
  return {.rule = std::move(rule),
          .message = std::move(message),
          .help = std::move(help),
          .ranks = cause.ranks,
          .sites = sites_of(ops)};
}

Diagnostic absent_finding(const DumpedJob& job, const Cause& cause) {
  return finding(
      cause, "schedule.absent",
      fmt::format("{} not reached an op, and {} for no other rank: {}{}",
                  subject(cause.ranks, "has", "have"), cause.ranks.size() == 1 ? "waits" : "wait",
                  describe_waiters(job, cause), describe_last_op(job, cause.ranks[0])),
      fmt::format("read the log and the stack (`py-spy dump`) of {}: look for an exception, a "
                  "branch that skips the op, a blocked data loader or a stuck kernel",
                  format_ranks(cause.ranks)));
}

Diagnostic undumped_finding(const DumpedJob& job, const Cause& cause) {
  return finding(cause, "schedule.absent",
                 fmt::format("{} left no dump, and no other rank is missing from these ops: {}",
                             format_ranks(cause.ranks), describe_waiters(job, cause)),
                 "see whether the process was killed or its node failed; if the dump is on that "
                 "node's own disk, copy it here");
}

Diagnostic mismatch_finding(const DumpedJob& job, Cause cause) {
  // A send and its receive are a wait each.
  std::set<const Op*> told;
  std::erase_if(cause.waits, [&](const Wait* wait) {
    return !told.insert(std::min(wait->issued.front().op, wait->issued.back().op, std::less()))
                .second;
  });
  return finding(
      cause, "schedule.mismatch",
      clauses(cause.waits, "; ", [&](const Wait* wait) { return describe_mismatch(job, *wait); }),
      "call the same ops in the same order on every member, with the same sizes and types");
}

Diagnostic deadlock_finding(const DumpedJob& job, const Cause& cause) {
  const std::string cycle = clauses(cause.waits, "; ", [&](const Wait* wait) {
    return fmt::format("{}{} in {}", subject(ranks_in(wait->waiting), "waits", "wait"),
                       wait->awaited.empty() ? "" : " for " + format_ranks(wait->awaited),
                       describe_wait(job, *wait));
  });
  return finding(cause, "schedule.deadlock",
                 fmt::format("{} in a cycle: {}", subject(cause.ranks, "waits", "wait"), cycle),
                 "use the groups in one order on every rank, and put sends and receives that "
                 "cross into one `batch_isend_irecv`");
}

Diagnostic unfinished_finding(const DumpedJob& job, const Cause& cause) {
  for (const Wait* wait : cause.waits) {
    if (job.group(wait->channel.group).is_listed) continue;
    return {.rule = "input.dumps",
            .message = fmt::format("{}, but the dumps do not list that group's members, so the "
                                   "one that is missing cannot be named",
                                   describe_waiters(job, {{}, {wait}})),
            .help =
                "Gloo's recorder shows a member only once it has used the group: call "
                "`barrier` on each new group",
            .sites = sites_of(wait->waiting)};
  }
  return finding(
      cause, "schedule.unfinished",
      fmt::format("every peer has issued the op, but {}", describe_waiters(job, cause)),
      "if the job was hung when it dumped, look at these ranks' GPUs and network, and at what is "
      "not recorded: roots and split sizes. TORCH_NCCL_ENABLE_TIMING=1 shows which GPUs began");
}

void add_warnings(const DumpedJob& job, Diagnostics& diagnostics) {
  if (const std::vector<Rank> lost = ranks_without_dump(job); !lost.empty()) {
    const std::string cut = job.cut_short.empty() ? ""
                                                  : fmt::format(" (empty or cut short: {})",
                                                                format_ranks(job.cut_short));
    diagnostics.push_back(
        {.rule = "input.missing_dumps",
         .message = fmt::format("{} no dump{}, so what is pending there is unknown",
                                subject(lost, "has", "have"), cut),
         .help = "copy the dumps of every node into the folder",
         .severity = Severity::warning});
  }
  if (std::ranges::any_of(job.catalog.groups, &ProcessGroup::is_gloo)) {
    diagnostics.push_back(
        {.rule = "input.gloo_dumps",
         .message = "Gloo's recorder holds no sends or receives, lists no group's members, and "
                    "marks an op that timed out as finished, so a wait may not show",
         .help = "dump before the timeout; a rank that seems to wait for nobody may be in `recv`",
         .severity = Severity::warning});
  }
}

}  // namespace

std::string describe_wait(const DumpedJob& job, const Wait& wait) {
  const Op* own = wait.waiting[0].op;
  // A peer may still hold the op that this rank's buffer has dropped.
  if (own->call.name.empty() && !wait.issued.empty()) own = wait.issued[0].op;
  return describe_op(job, wait.channel, *own);
}

std::vector<Rank> ranks_in(std::span<const RankOp> ops) {
  std::vector<Rank> ranks;
  for (const RankOp& each : ops) ranks.push_back(each.rank);
  return ranks;
}

std::vector<CallSite> sites_of(std::span<const RankOp> ops) {
  std::vector<CallSite> sites;
  std::map<std::pair<std::string_view, int>, size_t> indices;
  for (const auto& [rank, op] : ops) {
    const Call& call = op->call;
    if (call.file.empty()) continue;
    const auto [found, is_new] = indices.try_emplace({call.file, call.line}, sites.size());
    if (is_new) sites.push_back({std::string(call.file), call.line});
    sites[found->second].ranks.push_back(rank);
  }
  for (CallSite& site : sites) {
    std::ranges::sort(site.ranks);
    site.ranks.erase(std::ranges::unique(site.ranks).begin(), site.ranks.end());
  }
  return sites;
}

std::vector<Rank> ranks_without_dump(const DumpedJob& job) {
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < job.world_size; ++rank) {
    if (!job.dumps.contains(rank)) ranks.push_back(rank);
  }
  return ranks;
}

Diagnostics diagnose(const DumpedJob& job, std::span<const Wait> waits) {
  const Roots roots = find_roots(job, waits);
  Diagnostics found;
  if (!roots.mismatched.ranks.empty()) found.push_back(mismatch_finding(job, roots.mismatched));
  if (!roots.deadlocked.ranks.empty()) found.push_back(deadlock_finding(job, roots.deadlocked));
  if (!roots.absent.ranks.empty()) found.push_back(absent_finding(job, roots.absent));
  if (!roots.undumped.ranks.empty()) found.push_back(undumped_finding(job, roots.undumped));
  if (!roots.unfinished.ranks.empty()) found.push_back(unfinished_finding(job, roots.unfinished));
  add_warnings(job, found);
  return found;
}

}  // namespace meshwright::dumps
