#include "sim/record/hosted_group.h"

#include <algorithm>

namespace meshwright {

HostedGroup::HostedGroup(std::vector<Rank> members) : members_(std::move(members)) {
  for (int64_t place = 0; place < std::ssize(members_); ++place) places_[members_[place]] = place;
}

HostedGroup::Places HostedGroup::stream_of(const PostedOp& op) const {
  return {places_.at(op.rank), op.is_send_or_receive() && op.batch < 0 ? op.peer : -1};
}

HostedGroup::Places HostedGroup::route_of(const PostedOp& op) const {
  const int64_t own = places_.at(op.rank);
  return op.kind == "send" ? Places{own, op.peer} : Places{op.peer, own};
}

bool HostedGroup::is_running(const PostedOp& op) const {
  const PostedOp* head = streams_.at(stream_of(op)).front();
  return head == &op || (op.batch >= 0 && head->batch == op.batch);
}

const PostedOp& HostedGroup::running_before(const PostedOp& op) const {
  return is_running(op) ? op : *streams_.at(stream_of(op)).front();
}

std::vector<PostedOp*> HostedGroup::running_collectives() const {
  std::vector<PostedOp*> heads;
  for (const auto& [stream, queue] : streams_) {
    if (!queue.front()->is_send_or_receive()) heads.push_back(queue.front());
  }
  return heads;
}

std::vector<PostedOp*> HostedGroup::running_pair(const Route& route) const {
  if (route.sends.empty() || route.receives.empty() || !is_running(*route.sends.front()) ||
      !is_running(*route.receives.front())) {
    return {};
  }
  return {route.sends.front(), route.receives.front()};
}

bool HostedGroup::all_agree(const std::vector<PostedOp*>& ops) const {
  // Only in an all-to-all does agreement with one member say nothing of the others.
  const size_t firsts = !ops.empty() && ops[0]->kind == "all_to_all" ? ops.size() : 1;
  for (size_t a = 0; a < firsts; ++a) {
    for (size_t b = a; b < ops.size(); ++b) {
      if (!agree(*ops[a], places_.at(ops[a]->rank), *ops[b], places_.at(ops[b]->rank)))
        return false;
    }
  }
  return true;
}

std::vector<PostedOp*> HostedGroup::next_to_end() const {
  if (auto heads = running_collectives(); heads.size() == members_.size() && all_agree(heads)) {
    return heads;
  }
  for (const auto& entry : routes_) {
    if (auto pair = running_pair(entry.second); !pair.empty() && all_agree(pair)) return pair;
  }
  return {};
}

std::vector<std::vector<PostedOp*>> HostedGroup::post(PostedOp& op) {
  streams_[stream_of(op)].push_back(&op);
  if (op.is_send_or_receive()) {
    Route& route = routes_[route_of(op)];
    (op.kind == "send" ? route.sends : route.receives).push_back(&op);
  }
  std::vector<std::vector<PostedOp*>> ended;
  for (auto ops = next_to_end(); !ops.empty(); ops = next_to_end()) {
    for (PostedOp* each : ops) {
      Queue& stream = streams_.at(stream_of(*each));
      stream.erase(std::ranges::find(stream, each));
      if (stream.empty()) streams_.erase(stream_of(*each));
    }
    if (ops[0]->is_send_or_receive()) {
      Route& route = routes_.at(route_of(*ops[0]));
      route.sends.pop_front();
      route.receives.pop_front();
      if (route.sends.empty() && route.receives.empty()) routes_.erase(route_of(*ops[0]));
    }
    exchange(ops);
    ended.push_back(std::move(ops));
  }
  return ended;
}

std::vector<const PostedOp*> HostedGroup::mismatched() const {
  if (const auto heads = running_collectives(); !all_agree(heads)) {
    return {heads.begin(), heads.end()};
  }
  for (const auto& entry : routes_) {
    if (const auto pair = running_pair(entry.second); !pair.empty()) return {pair[0], pair[1]};
  }
  return {};
}

std::vector<Rank> HostedGroup::absent_from(const PostedOp& op) const {
  if (op.is_send_or_receive()) return {members_[op.peer]};
  std::vector<Rank> absent = members_;
  for (const PostedOp* head : running_collectives()) std::erase(absent, head->rank);
  return absent;
}

}  // namespace meshwright
