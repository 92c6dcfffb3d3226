#include "sim/record/recording.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <numeric>

#include <fmt/format.h>
#include <poll.h>

#include "planner/base/quantity.h"
#include "sim/record/host_memory.h"
#include "sim/record/hub.h"
#include "sim/record/stall.h"

namespace meshwright {
namespace {

using RunClock = std::chrono::steady_clock;

/// At a few GB/s, the ranks cannot take the reserve between two looks at the memory.
constexpr auto kTick = std::chrono::milliseconds(25);
constexpr int64_t kReservedBytes = int64_t{512} << 20;
/// A rank that sleeps or polls never looks blocked, so for that alone there is a timer.
constexpr auto kIdleLimit = std::chrono::seconds(30);
constexpr double kIdleCpuShare = 0.05;

/// Tells a rank that computes from one that sleeps or polls, by what happened in the last second.
struct Activity {
  RunClock::time_point sampled = RunClock::now();
  RunClock::time_point active = sampled;
  int64_t advances = 0;
  int64_t polls = 0;
  double cpu_seconds = 0;
};

bool has_idled(Activity& last, const Hub& hub, const ForkServer& server) {
  const auto now = RunClock::now();
  if (now - last.sampled < std::chrono::seconds(1)) return false;
  const double cpu_seconds = server.cpu_seconds();
  const bool computes = hub.polls == last.polls && cpu_seconds - last.cpu_seconds > kIdleCpuShare;
  const bool is_active = hub.advances > last.advances || computes;
  last = {now, is_active ? now : last.active, hub.advances, hub.polls, cpu_seconds};
  return now - last.active > kIdleLimit;
}

void serve_ranks(Hub& hub, std::span<const ForkedRank> forked) {
  for (const Hub::Answer& answer : std::exchange(hub.answers, {})) {
    std::ranges::find(forked, answer.rank, &ForkedRank::rank)
        ->channel.write(answer.head, answer.payload);
  }
  std::vector<pollfd> channels;
  for (const ForkedRank& each : forked) {
    const bool is_over = hub.ranks.at(each.rank).state >= HostedRank::ended;
    channels.push_back({is_over ? -1 : each.channel.descriptor(), POLLIN, 0});
  }
  poll(channels.data(), channels.size(), kTick.count());
  for (size_t i = 0; i < forked.size(); ++i) {
    if (channels[i].revents == 0) continue;
    if (auto request = forked[i].channel.read()) {
      handle(hub, forked[i].rank, std::move(*request));
    } else {
      hub.ranks.at(forked[i].rank).state = HostedRank::died;
    }
  }
}

void ask_for_sites(Hub& hub, std::span<const ForkedRank> forked) {
  for (const ForkedRank& each : forked) {
    if (hub.ranks.at(each.rank).state == HostedRank::running) kill(each.pid, SIGURG);
  }
  const auto end = RunClock::now() + std::chrono::seconds(1);
  while (RunClock::now() < end) serve_ranks(hub, forked);
}

/// Returns a fault if it had to give up on ranks that were still running.
std::optional<Diagnostic> run_ranks(Hub& hub, std::span<const ForkedRank> forked,
                                    const ForkServer& server, const Script& script) {
  const int64_t spare = spare_host_bytes();
  const int64_t reserve = std::min(kReservedBytes, spare / 4);
  Activity activity;
  for (auto next_tick = RunClock::now(); keep_going(hub);) {
    serve_ranks(hub, forked);
    if (RunClock::now() < next_tick) continue;
    next_tick = RunClock::now() + kTick;
    if (script.on_tick) script.on_tick();
    if (spare_host_bytes() < reserve) {
      return too_large_to_run(
          fmt::format("the {} that were free ran out",
                      format_quantity(static_cast<double>(spare), Dimension::bytes)));
    }
    if (has_idled(activity, hub, server)) {
      ask_for_sites(hub, forked);
      return diagnose_idle(hub, static_cast<double>(kIdleLimit.count()));
    }
  }
  return std::nullopt;
}

}  // namespace

Diagnostic too_large_to_run(std::string_view why) {
  return {.rule = "input.limit",
          .message = fmt::format("the script's ranks are too large for this machine: {}", why),
          .help =
              "shrink the model with the script's arguments, as a layout's faults show at any "
              "size; `meshwright explain PLAN -- SCRIPT` takes the full size"};
}

Recording record(ForkServer& server, const Script& script, const RecordOptions& options) {
  std::vector<Rank> ranks = options.ranks;
  if (ranks.empty()) {
    ranks.resize(options.world_size);
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  Hub hub{options};
  for (const Rank rank : ranks) hub.ranks[rank];
  const int64_t per_node = options.ranks_per_node > 0 ? options.ranks_per_node : options.world_size;
  const std::vector<ForkedRank> forked =
      server.fork_ranks({{"words", script.words},
                         {"recorder", options.recorder},
                         {"settings", options.settings},
                         {"ranks", ranks},
                         {"world_size", options.world_size},
                         {"ranks_per_node", std::min(per_node, options.world_size)}});
  const auto given_up = run_ranks(hub, forked, server, script);
  std::map<Rank, int> statuses;
  for (const int status : server.end_ranks(forked))
    statuses.emplace(ranks[statuses.size()], status);

  // A rank that has thrown is the cause of the others' idling, too.
  const bool has_failure = std::ranges::any_of(
      hub.ranks, [](const auto& entry) { return entry.second.state == HostedRank::failed; });
  Recording recording{.collectives = hub.collectives};
  recording.diagnostics = given_up && !has_failure
                              ? Diagnostics{*given_up}
                              : diagnose_end(hub, statuses, recording.tracebacks);
  recording.diagnostics.insert(recording.diagnostics.end(), hub.diagnostics.begin(),
                               hub.diagnostics.end());
  for (const Rank rank : ranks) {
    if (!hub.ranks[rank].has_communicated) recording.silent.push_back(rank);
    recording.observations.push_back(std::move(hub.ranks[rank].observations));
  }
  return recording;
}

Recording record(const Script& script, const RecordOptions& options) {
  ForkServer server(script, options.recorder, options.settings);
  Recording recording = record(server, script, options);
  std::fputs(recording.tracebacks.c_str(), stderr);
  return recording;
}

}  // namespace meshwright
