#include "exec/verdict.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"

namespace meshwright {
namespace {

constexpr size_t kMostNamed = 8;
constexpr size_t kMostWaitsNamed = 4;

/// `rank 3`, `ranks 0, 1, 2`, `ranks 0, 1, … (512 in all)`.
std::string name_ranks(std::span<const Rank> ranks) {
  if (ranks.size() == 1) return fmt::format("rank {}", ranks.front());
  if (ranks.size() <= kMostNamed) return fmt::format("ranks {}", fmt::join(ranks, ", "));
  return fmt::format("ranks {}, … ({} in all)", fmt::join(ranks.first(kMostNamed), ", "),
                     format_count(std::ssize(ranks)));
}

template <class Predicate>
std::vector<Rank> ranks_where(std::span<const RankStatus> ranks, Predicate holds) {
  std::vector<Rank> found;
  for (const RankStatus& status : ranks) {
    if (std::invoke(holds, status)) found.push_back(status.rank);
  }
  return found;
}

std::vector<Rank> ranks_in(std::span<const RankStatus> ranks, RankStatus::State state) {
  return ranks_where(ranks, [&](const RankStatus& status) { return status.state == state; });
}

struct Wording {
  RankStatus::State state;
  std::string_view rule, what, help;
};

/// The lines of the user's script at which `blamed` are.
std::vector<CallSite> sites_of(std::span<const RankStatus> ranks, const std::vector<Rank>& blamed) {
  std::vector<CallSite> sites;
  for (const RankStatus& status : ranks) {
    const CallSite& own = status.position.site;
    if (own.file.empty() || !std::ranges::binary_search(blamed, status.rank)) continue;
    auto known = std::ranges::find_if(sites, [&](const CallSite& each) {
      return each.file == own.file && each.line == own.line;
    });
    if (known == sites.end()) known = sites.insert(known, {own.file, own.line});
    known->ranks.push_back(status.rank);
  }
  return sites;
}

void report(const Wording& wording, std::span<const RankStatus> ranks, Diagnostics& faults) {
  const std::vector<Rank> found = ranks_in(ranks, wording.state);
  if (found.empty()) return;
  const std::string& error = std::ranges::find(ranks, found.front(), &RankStatus::rank)->error;
  Diagnostic fault{.rule = std::string(wording.rule),
                   .message = fmt::format("{} {}{}{}", name_ranks(found), wording.what,
                                          error.empty() ? "" : ": ", error),
                   .help = std::string(wording.help),
                   .ranks = found};
  // Of a rank that said nothing at its end, only an earlier line is known.
  if (wording.state == RankStatus::threw || wording.state == RankStatus::out_of_memory) {
    fault.sites = sites_of(ranks, found);
  }
  if (wording.state == RankStatus::threw && !fault.sites.empty()) {
    fault.help = "its traceback is above";
  }
  faults.push_back(std::move(fault));
}

constexpr std::array kOwnFaults{
    Wording{RankStatus::out_of_memory, kOutOfMemoryRule, "ran out of memory",
            "lower `micro_batch_size`, or raise `zero`, `tp` or `pp`; `meshwright explain` shows "
            "where the memory goes"},
    Wording{RankStatus::died, "device.rank_died", "died",
            "look above for its last words, and in the system log of its node"},
    Wording{RankStatus::threw, "device.rank_failed", "failed",
            "run it alone with `--solo` to see whether it needs its peers to fail"},
    Wording{RankStatus::silent, "device.rank_died", kStoppedAnswering,
            "its process was killed or stopped, or its node is cut off; see the launcher's log"}};

constexpr Wording kLostPeer{RankStatus::lost_peer, "device.network", "could not communicate",
                            "see that the nodes reach each other, and name the interface to use "
                            "in NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME"};

constexpr Wording kLeftEarly{RankStatus::left, "device.rank_died", "ended while others went on",
                             "see that every rank takes the same number of steps"};

/// A script may wait where no Python frame shows it: in DDP's backward pass, or for its GPU. But it
/// has then started more of some group's collectives than another member has.
std::vector<RankStatus> with_hidden_waits(std::span<const RankStatus> ranks) {
  std::map<std::string, int64_t> least;
  for (const RankStatus& status : ranks) {
    for (const auto& [group, count] : status.position.collectives) {
      int64_t& known = least.try_emplace(group, count).first->second;
      known = std::min(known, count);
    }
  }
  const auto is_ahead = [&](const auto& entry) { return entry.second > least.at(entry.first); };
  std::vector<RankStatus> all(ranks.begin(), ranks.end());
  for (RankStatus& status : all) {
    if (status.waits_in.empty() && std::ranges::any_of(status.position.collectives, is_ahead)) {
      status.waits_in = "a collective";
    }
  }
  return all;
}

std::string describe_waits(std::span<const RankStatus> ranks) {
  std::map<std::string, std::vector<Rank>> by_op;
  for (const RankStatus& status : ranks) {
    if (status.state != RankStatus::running || status.waits_in.empty()) continue;
    by_op[status.waits_in].push_back(status.rank);
  }
  std::string text;
  size_t named = 0;
  for (const auto& [op, waiting] : by_op) {
    if (++named > kMostWaitsNamed) return text + "; others wait elsewhere";
    text +=
        fmt::format("; {} wait{} in {}", name_ranks(waiting), waiting.size() == 1 ? "s" : "", op);
  }
  return text;
}

Diagnostic hang(std::span<const RankStatus> ranks, double timeout) {
  std::vector<Rank> hung = ranks_in(ranks, RankStatus::frozen);
  std::string_view how = "frozen";
  if (hung.empty()) {
    how = "stuck outside any communication";
    hung = ranks_where(ranks, [](const RankStatus& status) {
      return status.state == RankStatus::running && status.waits_in.empty();
    });
  }
  const std::string culprit = hung.empty() ? "every rank waits for another"
                                           : fmt::format("{} {} {}", name_ranks(hung),
                                                         hung.size() == 1 ? "is" : "are", how);
  return {.rule = "schedule.hang",
          .message =
              fmt::format("no progress for {}: {}{}", format_quantity(timeout, Dimension::seconds),
                          culprit, describe_waits(ranks)),
          .help = hung.empty() ? "look at the network, with NCCL_DEBUG=INFO; if it is only slow, "
                                 "raise `--timeout`"
                               : "look at that rank's node and device; if it is only slow, raise "
                                 "`--timeout`",
          .ranks = hung,
          .sites = sites_of(ranks, hung.empty() ? ranks_in(ranks, RankStatus::running) : hung)};
}

std::string describe_difference(const Settings& own, const Settings& first) {
  const auto [here, there] = std::ranges::mismatch(own, first);
  const bool own_comes_first = there == first.end() || (here != own.end() && *here < *there);
  const std::string& key = own_comes_first ? here->first : there->first;
  const auto value = [&](const Settings& settings) {
    return settings.contains(key) ? settings.at(key) : "not set";
  };
  return fmt::format("`{}` is {} there, but {} on rank 0", key, value(own), value(first));
}

}  // namespace

Diagnostic interruption(const std::vector<Rank>& ranks) {
  return {.rule = "device.interrupted",
          .message = fmt::format("{} got a signal to stop", name_ranks(ranks)),
          .help = "what had finished by then is kept",
          .ranks = ranks};
}

Diagnostics find_fault(std::span<const RankStatus> ranks, double timeout) {
  Diagnostics faults;
  if (std::ranges::all_of(ranks, &RankStatus::is_done)) return faults;
  for (const Wording& wording : kOwnFaults) report(wording, ranks, faults);
  if (const auto stopped = ranks_where(ranks, &RankStatus::interrupted);
      faults.empty() && !stopped.empty()) {
    faults.push_back(interruption(stopped));
  }
  if (faults.empty() && !ranks_in(ranks, RankStatus::saving).empty()) return faults;
  if (faults.empty()) report(kLeftEarly, ranks, faults);
  if (faults.empty() && ranks_where(ranks, &RankStatus::stalled).empty()) {
    report(kLostPeer, ranks, faults);
  }
  if (faults.empty()) faults.push_back(hang(with_hidden_waits(ranks), timeout));
  return faults;
}

Diagnostics find_disagreement(std::span<const std::optional<Settings>> ranks, double timeout) {
  std::vector<Rank> absent;
  std::vector<Rank> differing;
  std::vector<Rank> refusing;
  for (Rank rank = 0; rank < std::ssize(ranks); ++rank) {
    if (ranks[rank] != ranks.front()) (ranks[rank] ? differing : absent).push_back(rank);
    if (const auto& own = ranks[rank]; own && own->contains(kRefusalKey)) refusing.push_back(rank);
  }
  Diagnostics faults;
  if (absent.empty() && differing.empty()) return faults;
  const std::string help =
      "give every rank the same file and flags, best from a shared file system";
  if (!refusing.empty()) {
    faults.push_back({.rule = "device.cannot_start",
                      .message = fmt::format("{} cannot start: {}", name_ranks(refusing),
                                             ranks[refusing.front()].value().at(kRefusalKey)),
                      .help = help,
                      .ranks = refusing});
  } else if (!differing.empty()) {
    faults.push_back({.rule = "mesh.plans_differ",
                      .message = fmt::format("{} {} with rank 0: {}", name_ranks(differing),
                                             differing.size() == 1 ? "disagrees" : "disagree",
                                             describe_difference(ranks[differing.front()].value(),
                                                                 ranks.front().value())),
                      .help = help,
                      .ranks = differing});
  }
  if (!absent.empty()) {
    faults.push_back(
        {.rule = "device.rank_missing",
         .message = fmt::format("{} did not join, and the wait is at most {}", name_ranks(absent),
                                format_quantity(timeout, Dimension::seconds)),
         .help = "see that it started and can reach MASTER_ADDR, or raise `--timeout`",
         .ranks = absent});
  }
  return faults;
}

}  // namespace meshwright
