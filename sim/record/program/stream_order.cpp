#include "sim/record/program/stream_order.h"

#include <algorithm>
#include <utility>

namespace meshwright {

void StreamOrder::append(Op op) { ops_.push_back(std::move(op)); }

void StreamOrder::start(Op op, Id work, Id stream) {
  size_t& at = last_start_[op.stream];
  at = std::max({at, synchronized_, stream == 0 ? ops_.size() : streams_[stream].ops});
  waits_.emplace(work, meshwright::wait_for(op));
  starts_.emplace(at, std::move(op));
}

void StreamOrder::wait_for_work(Id work, Id stream) { wait_for({.works = {work}}, stream); }

void StreamOrder::record_event(Id event, Id stream) {
  events_[event] = stream == 0 ? Dependencies{ops_.size()} : streams_[stream];
}

void StreamOrder::wait_for_event(Id event, Id stream) { wait_for(events_[event], stream); }

void StreamOrder::wait_for(const Dependencies& awaited, Id stream) {
  if (stream == 0) {
    for (const Id work : awaited.works) {
      if (auto wait = waits_.extract(work)) append(std::move(wait.mapped()));
    }
    return;
  }
  Dependencies& own = streams_[stream];
  own.ops = std::max(own.ops, awaited.ops);
  own.works.insert(awaited.works.begin(), awaited.works.end());
  std::erase_if(own.works, [&](Id work) { return !waits_.contains(work); });
}

void StreamOrder::synchronize(bool all) {
  while (all && !waits_.empty()) wait_for_work(waits_.begin()->first, 0);
  synchronized_ = ops_.size();
}

StreamOrder::Ordered StreamOrder::take() {
  synchronize(true);
  Ordered ordered;
  auto next = starts_.begin();
  for (size_t index = 0; index < ops_.size(); ++index) {
    for (; next != starts_.end() && next->first == index; ++next) {
      ordered.body.push_back(std::move(next->second));
    }
    ordered.index_of.push_back(ordered.body.size());
    ordered.body.push_back(std::move(ops_[index]));
  }
  return ordered;
}

}  // namespace meshwright
