#include "sim/record/stall.h"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/spelling.h"

namespace meshwright {
namespace {

constexpr size_t kMostClauses = 6;

std::string group_text(const Hub& hub, std::vector<Rank> members) {
  std::ranges::sort(members);
  if (std::ssize(members) == hub.options.world_size) return "the group of all ranks";
  for (const Group group : every<Group>()) {
    if (hub.options.mesh == nullptr || group >= kFirstInternalGroup) break;
    std::vector<Rank> planned = (*hub.options.mesh)[group].members(members[0]);
    std::ranges::sort(planned);
    if (planned == members) {
      return fmt::format("the `{}` group of {}", name_of(group), format_ranks(members));
    }
  }
  return fmt::format("the group of {}", format_ranks(members));
}

std::string joined_clauses(std::vector<std::string> clauses) {
  if (const size_t count = clauses.size(); count > kMostClauses) {
    clauses.resize(kMostClauses);
    clauses.push_back(fmt::format("and {} more", count - kMostClauses));
  }
  return fmt::to_string(fmt::join(clauses, "; "));
}

Diagnostics failures_of(const Hub& hub, const std::map<Rank, int>& statuses, std::string& printed) {
  // Ranks that throw at one line are one finding, though their messages may name each rank.
  std::map<std::string, Diagnostic> found;
  std::map<std::string, std::string> tracebacks;
  for (const auto& [rank, hosted] : hub.ranks) {
    Diagnostic fault;
    std::string key;
    if (hosted.state == HostedRank::died) {
      const int status = statuses.at(rank);
      key = status < 0 ? fmt::format("was killed: {}", strsignal(-status))
                       : fmt::format("left with status {} before the script's end", status);
      if (status == 0) continue;
      fault = {.rule = "device.rank_died", .message = key, .help = "see the script's output above"};
    } else if (hosted.state == HostedRank::failed) {
      const nlohmann::json& ending = hosted.request.head;
      const std::string error = ending.at("error");
      key = fmt::format("{}:{} {}", hosted.site.file, hosted.site.line,
                        error.substr(0, error.find(':')));
      tracebacks.try_emplace(key, ending.at("traceback"));
      fault = {.rule = "device.rank_failed",
               .message = error.starts_with("SystemExit")
                              ? "exited with" + error.substr(error.find(' '))
                              : "threw " + error,
               .help = "the traceback is above"};
      if (ending.at("refusal") == "unsupported") {
        fault = {.rule = "input.unsupported",
                 .message = "cannot run here: " + error.substr(error.find(' ') + 1),
                 .help = "turn that off for this run, with one of the script's arguments"};
      } else if (ending.at("refusal") == "too_large") {
        return {too_large_to_run(error.substr(error.find(' ') + 1))};
      }
    } else {
      continue;
    }
    Diagnostic& kept = found.try_emplace(key, fault).first->second;
    kept.ranks.push_back(rank);
    if (hosted.state == HostedRank::failed) add_site(kept.sites, hosted.site);
  }
  Diagnostics all;
  for (auto& [key, fault] : found) {
    fault.message = fmt::format("{} {}", format_ranks(fault.ranks), fault.message);
    if (tracebacks.contains(key)) {
      printed += fmt::format("\n{}: {}\n", format_ranks(fault.ranks), tracebacks[key]);
    }
    all.push_back(fault);
  }
  return all;
}

/// NCCL's ranks find each other through the store, under the group's name. A group of one needs
/// nobody, so any rank may have its own.
std::optional<Diagnostic> disputed_group(const Hub& hub) {
  std::map<std::string, std::vector<const MadeGroup*>> by_name;
  for (const auto& entry : hub.ranks) {
    for (const auto& [name, made] : entry.second.groups) by_name[name].push_back(&made);
  }
  for (const auto& [name, all] : by_name) {
    const auto shared =
        std::ranges::find_if(all, [](const MadeGroup* each) { return each->members.size() > 1; });
    if (shared == all.end()) continue;
    const MadeGroup& one = **shared;
    for (const MadeGroup* other : all) {
      const bool is_apart =
          other->members.size() == 1 && std::ranges::count(one.members, other->members[0]) == 0;
      if (other->members == one.members || is_apart) continue;
      Diagnostic fault{
          .rule = "schedule.new_group",
          .message =
              fmt::format("the group that PyTorch names {} has {} on rank {}, but {} on rank {}",
                          quote(name.substr(name.find('/') + 1)), format_ranks(one.members),
                          one.site.ranks[0], format_ranks(other->members), other->site.ranks[0]),
          .help =
              "groups are named by a count, so every rank must call `new_group` for every "
              "group, in one order, member or not",
          .ranks = {one.site.ranks[0], other->site.ranks[0]}};
      std::ranges::sort(fault.ranks);
      add_site(fault.sites, one.site);
      add_site(fault.sites, other->site);
      return fault;
    }
  }
  return std::nullopt;
}

std::optional<Diagnostic> mismatch_of(const Hub& hub) {
  std::optional<Diagnostic> fault;
  for (const auto& entry : hub.communicators) {
    const HostedGroup& communicator = entry.second;
    const auto ops = communicator.mismatched();
    if (ops.empty()) continue;
    std::map<std::string, std::vector<Rank>> callers;
    for (const PostedOp* op : ops)
      callers[describe(*op, communicator.members())].push_back(op->rank);
    std::vector<std::string> clauses;
    clauses.reserve(callers.size());
    for (const auto& [call, ranks] : callers) {
      clauses.push_back(
          fmt::format("{} call{} {}", format_ranks(ranks), ranks.size() == 1 ? "s" : "", call));
    }
    if (!fault) {
      fault = {.rule = "schedule.mismatch",
               .message = fmt::format("in {}, {}", group_text(hub, communicator.members()),
                                      joined_clauses(clauses)),
               .help =
                   "every member must make the same calls in the same order, with equal sizes "
                   "and types; look for a branch that only some ranks take"};
    }
    for (const PostedOp* op : ops) {
      fault->ranks.push_back(op->rank);
      add_site(fault->sites, op->site);
    }
  }
  if (fault) {
    std::ranges::sort(fault->ranks);
    fault->ranks.erase(std::ranges::unique(fault->ranks).begin(), fault->ranks.end());
  }
  return fault;
}

struct RankWait {
  std::string text;
  std::vector<Rank> absent;
};

RankWait wait_of(const Hub& hub, const HostedRank& hosted) {
  const nlohmann::json& head = hosted.request.head;
  if (head.at("verb") == "store") {
    const std::string key = head.at("key");
    return {fmt::format("for the store's key {}, which no rank sets",
                        quote(key.substr(key.find('/') + 1)))};
  }
  const QueuedOp& queued = hosted.ops.at(head.at("number"));
  const HostedGroup& communicator = *queued.communicator;
  const PostedOp& op = communicator.running_before(queued.op);
  std::string text = "in " + describe(op, communicator.members());
  for (const auto& [number, later] : hosted.ops) {
    const bool is_behind = later.communicator == &communicator && !later.op.is_done &&
                           &later.op != &op && &communicator.running_before(later.op) == &op;
    if (!is_behind) continue;
    text += fmt::format(", with its {} queued behind that", later.op.kind);
    break;
  }
  const std::vector<Rank> absent = communicator.absent_from(op);
  if (op.is_send_or_receive()) return {text, absent};
  return {fmt::format("{} in {}, for {}", text, group_text(hub, communicator.members()),
                      format_ranks(absent)),
          absent};
}

/// Follows the waits from the first waiting rank, to a cycle or to a rank that is not waiting.
std::optional<Diagnostic> deadlock_of(const Hub& hub) {
  Diagnostic fault{.rule = "schedule.deadlock"};
  std::vector<Rank> path;
  for (const auto& [rank, hosted] : hub.ranks) {
    if (hosted.state != HostedRank::waiting) continue;
    add_site(fault.sites, hosted.site);
    if (path.empty()) path.push_back(rank);
  }
  if (path.empty()) return std::nullopt;

  std::vector<std::string> clauses;
  for (;;) {
    const RankWait wait = wait_of(hub, hub.ranks.at(path.back()));
    clauses.push_back(fmt::format("rank {} waits {}", path.back(), wait.text));
    std::vector<Rank> gone = wait.absent;
    std::erase_if(gone, [&](Rank rank) {
      return hub.ranks.contains(rank) && hub.ranks.at(rank).state == HostedRank::waiting;
    });
    if (!gone.empty() || wait.absent.empty()) {
      fault.message = clauses.back();
      if (!gone.empty()) {
        fault.message += fmt::format(", but the script has ended on {}", format_ranks(gone));
      }
      fault.ranks = gone.empty() ? std::vector{path.back()} : gone;
      fault.help =
          "look for a branch that only some ranks take, or a loop that ends sooner on some";
      return fault;
    }
    if (const auto start = std::ranges::find(path, wait.absent[0]); start != path.end()) {
      clauses.erase(clauses.begin(), clauses.begin() + (start - path.begin()));
      fault.message = joined_clauses(clauses);
      fault.ranks.assign(start, path.end());
      std::ranges::sort(fault.ranks);
      fault.help =
          "use groups in one order on every rank, and put sends and receives that "
          "depend on each other into one `batch_isend_irecv`";
      return fault;
    }
    path.push_back(wait.absent[0]);
  }
}

}  // namespace

Diagnostics diagnose_end(const Hub& hub, const std::map<Rank, int>& statuses,
                         std::string& printed) {
  if (Diagnostics failures = failures_of(hub, statuses, printed); !failures.empty())
    return failures;
  for (const auto find : {disputed_group, mismatch_of, deadlock_of}) {
    if (const auto fault = find(hub)) return {*fault};
  }
  return {};
}

Diagnostic diagnose_idle(const Hub& hub, double seconds) {
  Diagnostic fault{.rule = "schedule.hang",
                   .help = "look at that line for a wait that nothing ends, such as for a file"};
  std::vector<Rank> waiting;
  for (const auto& [rank, hosted] : hub.ranks) {
    if (hosted.state == HostedRank::running) fault.ranks.push_back(rank);
    if (hosted.state == HostedRank::waiting) waiting.push_back(rank);
    if (hosted.state <= HostedRank::waiting) add_site(fault.sites, hosted.site);
  }
  fault.message =
      fmt::format("{} only slept or polled for {} s", format_ranks(fault.ranks), seconds);
  if (!waiting.empty()) fault.message += fmt::format(", with {} waiting", format_ranks(waiting));
  return fault;
}

}  // namespace meshwright
