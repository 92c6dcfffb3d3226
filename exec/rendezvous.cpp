#include "exec/rendezvous.h"

#include <algorithm>
#include <future>

#include <fmt/format.h>

#include "exec/clock.h"
#include "exec/engine.h"
#include "exec/interrupt.h"

namespace meshwright {
namespace {

// In seconds. A killed supervisor is named after the first two, well within ten.
constexpr double kPulseLostAfter = 4;
constexpr double kReportsDueAfter = 2;  ///< Counted from the alarm, or the last report.
constexpr double kVerdictDueAfter = 5;
constexpr double kAnswerDueAfter = 5;
constexpr double kLeavingTakes = 2;

bool serves(const Launch& launch) { return launch.rank == 0 && !launch.store_is_served; }

void sleep_for(double seconds) { std::this_thread::sleep_for(Seconds(seconds)); }

}  // namespace

/// c10d's client waits for ever on a server that is frozen, and through any signal. So each call
/// runs on a thread that can be left behind.
template <class Call>
auto Rendezvous::within_timeout(Call call, double timeout) const {
  std::packaged_task<std::invoke_result_t<Call>()> task(std::move(call));
  auto answer = task.get_future();
  std::thread(std::move(task)).detach();
  for (const auto start = Clock::now();
       answer.wait_for(Seconds(0.1)) != std::future_status::ready;) {
    const bool must_end = pending_interrupt() != 0 || store_is_lost_;
    if (seconds_since(start) > (must_end ? kLeavingTakes : timeout)) lose("it does not answer");
  }
  try {
    return answer.get();
  } catch (const std::exception& error) {
    const std::string_view what = error.what();
    lose(what.substr(0, what.find('\n')));
  }
}

template <class Method, class... Arguments>
auto Rendezvous::ask(Method method, Arguments... arguments) const {
  // Behind a link that has failed, TCP says nothing for minutes. A large job's store is slower.
  const double due = kAnswerDueAfter + 20 * poll_interval();
  return within_timeout(std::bind_front(method, store_, std::move(arguments)...), due);
}

void Rendezvous::lose(std::string_view why) const {
  if (!store_ && serves(launch_)) {
    throw Failure(
        Diagnostic{.rule = "device.cannot_start",
                   .message = fmt::format("rank 0 cannot serve the job at {}:{}: {}", launch_.host,
                                          launch_.port, why),
                   .help = "set MASTER_PORT to a free port, and MASTER_ADDR to the node of rank 0",
                   .ranks = {0}});
  }
  throw Failure(Diagnostic{
      .rule = "device.lost_store",
      .message = fmt::format("rank {} {} {} at {}:{}: {}", launch_.rank,
                             store_ ? "lost touch with" : "could not reach",
                             launch_.store_is_served ? "rank 0 or its torchrun" : "rank 0",
                             launch_.host, launch_.port, why),
      .help = "see that it is running, and that every node can reach that address",
      .ranks = {0}});
}

Rendezvous::Rendezvous(const Launch& launch, double timeout) : launch_(launch), timeout_(timeout) {
  const StoreAddress address{launch.host, launch.port, serves(launch), patience_for(timeout)};
  store_ = within_timeout(std::bind_front(engine().open_store, address), timeout);
  job_ = fmt::format("meshwright/{}", launch.attempt);
  job_ += fmt::format("/{}", ask(&Store::add, fmt::format("{}/joined/{}", job_, launch.rank), 1));
  ask(&Store::add, key(0, "host/" + host_name()), 1);
  pulse_ = std::jthread([this](const std::stop_token& stop) { keep_pulse(stop); });
}

/// Rank 0 leaves last, since it may serve the store from which the others read its verdict.
Rendezvous::~Rendezvous() {
  pulse_ = {};
  try {
    if (store_is_lost_) return;
    const auto start = Clock::now();
    for (int64_t left = ask(&Store::add, key(0, "left"), 1);
         left < present_ && seconds_since(start) < kLeavingTakes;
         left = ask(&Store::add, key(0, "left"), 0)) {
      sleep_for(0.01);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the verdict is already given.
  }
}

std::string Rendezvous::key(int64_t round, std::string_view name) const {
  return fmt::format("{}/{}/{}", job_, round, name);
}

std::string Rendezvous::prefix() const { return key(round_, "ranks"); }

std::string Rendezvous::share(const std::function<std::string()>& make) {
  const std::string name = key(round_, "shared");
  if (launch_.rank == 0) ask(&Store::set, name, make());
  while (!ask(&Store::check, name)) {
    if (alarmed()) lose("rank 0 has stopped answering");
    sleep_for(poll_interval());
  }
  return ask(&Store::get, name);
}

int64_t Rendezvous::ranks_here() { return ask(&Store::add, key(0, "host/" + host_name()), 0); }

/// Longer in a large job, so that the store gets some ten thousand rounds of polling a second at
/// most.
double Rendezvous::poll_interval() const {
  return std::clamp(static_cast<double>(launch_.world_size) * 1e-4, 0.05, 1.0);
}

void Rendezvous::raise_alarm() {
  ask(&Store::set, key(round_, "alarm"), "");
  alarmed_round_ = round_.load();
}

void Rendezvous::keep_pulse(const std::stop_token& stop) try {
  const auto pulse_of = [&](Rank rank) {
    return key(0, fmt::format("pulse/{}", rank % launch_.world_size));
  };
  int64_t seen = 0;
  // Missed looks are counted, not timed: a slow store delays the neighbour's pulse too.
  for (double unchanged_for = 0; !stop.stop_requested(); sleep_for(poll_interval())) {
    const int64_t round = round_;
    ask(&Store::add, pulse_of(launch_.rank), 1);
    const int64_t next = ask(&Store::add, pulse_of(launch_.rank + 1), 0);
    unchanged_for = next > 0 && next == seen ? unchanged_for + poll_interval() : 0;
    seen = next;
    if (unchanged_for > kPulseLostAfter) ask(&Store::set, key(round, "alarm"), "");
    if (ask(&Store::check, key(round, "alarm"))) alarmed_round_ = round;
  }
} catch (const Failure&) {
  store_is_lost_ = true;
}

Rendezvous::Reports Rendezvous::collect_reports() {
  Reports reports(launch_.world_size);
  present_ = 0;
  for (auto news = Clock::now(), calm = news;; sleep_for(0.02)) {
    for (Rank rank = 0; rank < launch_.world_size; ++rank) {
      const std::string name = key(round_, fmt::format("report/{}", rank));
      if (reports[rank] || !ask(&Store::check, name)) continue;
      reports[rank] = nlohmann::json::parse(ask(&Store::get, name));
      ++present_;
      news = Clock::now();
    }
    if (!alarmed() && (pending_interrupt() != 0 || seconds_since(news) > timeout_)) raise_alarm();
    if (!alarmed()) calm = Clock::now();
    if (present_ == launch_.world_size ||
        seconds_since(std::max(news, calm)) > kReportsDueAfter + poll_interval()) {
      return reports;
    }
  }
}

/// Rank 0 gives its verdict soon after an alarm, for as long as its pulse goes on.
Diagnostics Rendezvous::await_verdict() {
  int64_t seen = 0;
  const auto start = Clock::now();
  for (auto alive = start; !ask(&Store::check, key(round_, "verdict"));
       sleep_for(poll_interval())) {
    const int64_t pulse = ask(&Store::add, key(0, "pulse/0"), 0);
    if (!alarmed() &&
        (pending_interrupt() != 0 || (pulse == 0 && seconds_since(start) > timeout_))) {
      raise_alarm();
    }
    if (std::exchange(seen, pulse) != pulse || !alarmed()) alive = Clock::now();
    if (seconds_since(alive) > kVerdictDueAfter) lose("rank 0 has stopped answering");
  }
  return nlohmann::json::parse(ask(&Store::get, key(round_, "verdict")));
}

Diagnostics Rendezvous::end_round(const nlohmann::json& report,
                                  const std::function<Diagnostics(const Reports&)>& judge) {
  ask(&Store::set, key(round_, fmt::format("report/{}", launch_.rank)), to_line(report));
  const Diagnostics verdict = launch_.rank == 0 ? judge(collect_reports()) : await_verdict();
  if (launch_.rank == 0) ask(&Store::set, key(round_, "verdict"), to_line(verdict));
  ++round_;
  return verdict;
}

Diagnostics Rendezvous::agree(const Settings& own) {
  return end_round(own, [&](const Reports& reports) {
    std::vector<std::optional<Settings>> all(reports.size());
    for (size_t rank = 0; rank < all.size(); ++rank) {
      if (const auto& report = reports[rank]) all[rank] = report->get<Settings>();
    }
    return find_disagreement(all, timeout_);
  });
}

Outcome Rendezvous::conclude(const RankStatus& own) {
  Outcome outcome;
  outcome.faults = end_round(own, [&](const Reports& reports) {
    for (const auto& report : reports) {
      outcome.ranks.push_back(report ? report->get<RankStatus>()
                                     : RankStatus{std::ssize(outcome.ranks), RankStatus::silent});
    }
    return find_fault(outcome.ranks, timeout_);
  });
  return outcome;
}

}  // namespace meshwright
