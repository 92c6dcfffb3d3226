#include "sim/record/hub.h"

#include <algorithm>

#include <fmt/format.h>

namespace meshwright {
namespace {

void reply(Hub& hub, Rank rank, Frame frame) {
  const auto storage = std::make_shared<const std::string>(std::move(frame.payload));
  hub.answers.push_back({rank, std::move(frame.head), *storage, storage});
  hub.ranks.at(rank).state = HostedRank::running;
}

/// A fault in a loop is reported once, with all its lines.
void report_once(Hub& hub, Diagnostic found, std::initializer_list<CallSite> sites) {
  const auto known = std::ranges::find(hub.diagnostics, found.rule, &Diagnostic::rule);
  Diagnostic& kept =
      known != hub.diagnostics.end() ? *known : hub.diagnostics.emplace_back(std::move(found));
  for (const CallSite& site : sites) {
    add_site(kept.sites, site);
    if (std::ranges::count(kept.ranks, site.ranks[0]) == 0) kept.ranks.push_back(site.ranks[0]);
  }
  std::ranges::sort(kept.ranks);
}

void check_tags(Hub& hub, const PostedOp& send, const PostedOp& receive) {
  if (send.tag == receive.tag) return;
  report_once(hub,
              {.rule = "schedule.tags",
               .message = fmt::format("what rank {} sends with tag {} arrives in rank {}'s receive "
                                      "with tag {}, since NCCL ignores tags",
                                      send.rank, send.tag, receive.rank, receive.tag),
               .help = "post the receives in the order of the sends"},
              {send.site, receive.site});
}

void check_overlaps(Hub& hub, const HostedRank& hosted, const QueuedOp& later) {
  std::map<std::string, int64_t> last_in_flight;
  for (const auto& [number, earlier] : hosted.ops) {
    if (earlier.group != later.group && !earlier.op.is_send_or_receive()) {
      last_in_flight[earlier.group] = earlier.sequence;
    }
  }
  const Hub::Collective second{later.group, later.sequence};
  for (const Hub::Collective first : last_in_flight) {
    hub.overlaps.try_emplace({first, second}, later.op.site);
    const auto opposite = hub.overlaps.find({second, first});
    if (opposite == hub.overlaps.end()) continue;
    report_once(hub,
                {.rule = "schedule.group_order",
                 .message = fmt::format("ranks {} and {} start asynchronous collectives of two "
                                        "groups in opposite orders",
                                        opposite->second.ranks[0], later.op.rank),
                 .help = "start them in one order on every rank",
                 .severity = Severity::warning},
                {opposite->second, later.op.site});
  }
}

/// Answers a waiting rank, if what it waits for is there.
void try_to_resume(Hub& hub, Rank rank) {
  HostedRank& hosted = hub.ranks.at(rank);
  if (hosted.state != HostedRank::waiting) return;
  const nlohmann::json& head = hosted.request.head;
  if (head.at("verb") == "store") {
    if (auto answer = serve_store(hub.store, hosted.request)) reply(hub, rank, std::move(*answer));
    return;
  }
  const int64_t number = head.at("number");
  const PostedOp& op = hosted.ops.at(number).op;
  if (!op.is_done) return;
  if (head.at("is_last") && op.is_direct && !op.result.empty()) {
    report_once(hub,
                {.rule = "schedule.never_waited",
                 .message = fmt::format("nothing waits for an asynchronous {}, so its result may "
                                        "be read before it is there",
                                        op.kind),
                 .help = "call `wait()` on what the call returns",
                 .severity = Severity::warning},
                {op.site});
  }
  hub.answers.push_back({rank, nullptr, op.result, op.result_storage});
  hosted.state = HostedRank::running;
  hosted.ops.erase(number);
}

void post_op(Hub& hub, Rank rank, Frame& request) {
  HostedRank& hosted = hub.ranks.at(rank);
  const std::string group = request.head.at("group");
  const std::vector<Rank>& members = hosted.groups.at(group).members;
  HostedGroup& communicator =
      hub.communicators.try_emplace({group, members}, members).first->second;
  QueuedOp& queued = hosted.ops[request.head.at("number")];
  queued = {posted_op(rank, request.head, std::move(request.payload)), &communicator, group};
  if (!queued.op.is_send_or_receive()) {
    queued.sequence = hosted.sequences[group]++;
    check_overlaps(hub, hosted, queued);
  }
  std::set<Rank> served;
  for (const std::vector<PostedOp*>& ops : communicator.post(queued.op)) {
    if (ops[0]->is_send_or_receive()) check_tags(hub, *ops[0], *ops[1]);
    const bool is_shared = ops.front()->rank != ops.back()->rank;
    hub.collectives += is_shared ? 1 : 0;
    for (const PostedOp* op : ops) {
      hub.ranks.at(op->rank).has_communicated |= is_shared && op->kind != "barrier";
      served.insert(op->rank);
    }
  }
  for (const Rank each : served) try_to_resume(hub, each);
}

bool is_poll(const nlohmann::json& head) {
  const std::string action = head.value("action", "");
  return head.at("verb") == "test" || head.at("verb") == "at" || action == "check" ||
         (action == "add" && head.at("amount") == 0);
}

}  // namespace

void handle(Hub& hub, Rank rank, Frame request) {
  HostedRank& hosted = hub.ranks.at(rank);
  nlohmann::json& head = request.head;
  const std::string verb = head.at("verb");
  ++(is_poll(head) ? hub.polls : hub.advances);
  if (head.contains("site")) hosted.site = call_site(head["site"], rank);

  if (verb == "post") {
    post_op(hub, rank, request);
  } else if (verb == "wait" || verb == "store") {
    hosted.state = HostedRank::waiting;
    hosted.request = std::move(request);
    try_to_resume(hub, rank);
    if (verb == "wait") return;
    for (const auto& entry : hub.ranks) try_to_resume(hub, entry.first);
  } else if (verb == "test") {
    reply(hub, rank, {{{"done", hosted.ops.at(head.at("number")).op.is_done}}});
  } else if (verb == "group") {
    hosted.groups[head.at("name")] = {head.at("ranks"), hosted.site};
  } else if (verb == "tell") {
    hosted.observations.push_back({std::move(head.at("head")), std::move(request.payload)});
  } else if (verb == "fetch") {
    hub.answers.push_back({rank, nullptr, hub.options.attachments.at(head.at("number"))});
  } else if (verb == "pause") {
    hosted.state = HostedRank::paused;
  } else if (verb == "end") {
    hosted.state = head.contains("error") ? HostedRank::failed : HostedRank::ended;
    hosted.request = std::move(request);
  }
}

bool keep_going(Hub& hub) {
  const auto any_is = [&](HostedRank::State state) {
    return std::ranges::any_of(hub.ranks,
                               [&](const auto& entry) { return entry.second.state == state; });
  };
  if (any_is(HostedRank::running)) return true;
  if (!any_is(HostedRank::waiting) || any_is(HostedRank::failed) || any_is(HostedRank::died)) {
    return false;
  }
  for (const auto& [rank, hosted] : hub.ranks) {
    if (hosted.state == HostedRank::paused) reply(hub, rank, {});
  }
  return any_is(HostedRank::running);
}

}  // namespace meshwright
