#include "planner/cost/cached/summary.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "planner/cost/cached/host_memory.h"
#include "planner/cost/reservation.h"

namespace meshwright {
namespace {

constexpr size_t kSpareSummaries = 64;

template <class T>
int32_t intern(const T& item, std::vector<T>& items) {
  auto found = std::ranges::find(items, item);
  if (found == items.end()) found = items.insert(found, item);
  return static_cast<int32_t>(found - items.begin());
}

bool is_awaited_within(const Body& body, size_t index) {
  const ValueId handle = handle_of(body[index]);
  return std::any_of(body.begin() + static_cast<ptrdiff_t>(index), body.end(), [&](const Op& op) {
    return op.kind == OpKind::wait && handle_of(op) == handle;
  });
}

class SyncPointWriter {
 public:
  SyncPointWriter(const Block& block, BlockSummary& summary)
      : summary_(summary), started_(block.values.size()) {}

  SyncPoint start(const Body& body, size_t index, const OpCost& op_cost, int32_t number) {
    const Op& op = body[index];
    SyncPoint sync_point{.cover = op_cost.cover,
                         .stream = op.stream,
                         .group = op_cost.collective.group,
                         .collective = intern(op_cost.collective, summary_.collectives),
                         .handle = number};
    if (op.kind == OpKind::send) {
      sync_point.kind = SyncPoint::send;
      return sync_point;
    }
    if (is_awaited_within(body, index)) {
      sync_point.kind = op.kind == OpKind::receive ? SyncPoint::receive : SyncPoint::start;
    } else {
      sync_point.kind = SyncPoint::open;
      sync_point.handle = intern(handle_of(op), opened_);
      summary_.open_handles = static_cast<int32_t>(opened_.size());
    }
    started_[handle_of(op)] = sync_point;
    return sync_point;
  }

  /// Nothing for the wait for a send, which is long over. A start's body comes before its wait's.
  std::optional<SyncPoint> wait(const Op& op) {
    std::optional<SyncPoint> sync_point = std::exchange(started_[handle_of(op)], std::nullopt);
    if (sync_point)
      sync_point->kind = sync_point->kind == SyncPoint::open ? SyncPoint::close : SyncPoint::wait;
    return sync_point;
  }

 private:
  BlockSummary& summary_;
  std::vector<ValueId> opened_;
  std::vector<std::optional<SyncPoint>> started_;  ///< By value.
};

}  // namespace

BlockSummary summary_of(const Block& block, const Gpu& gpu) {
  const BlockCosts op_costs = op_costs_of(block, gpu);
  BlockSummary summary{.resident = op_costs.resident,
                       .largest = largest_tensor(block),
                       .on_host = bytes_on_host(block)};
  SyncPointWriter writer(block, summary);
  for (const Entry entry : every<Entry>()) {
    const Body& ops = block.bodies[entry];
    BodySummary& body = summary.bodies[entry];
    for (size_t i = 0; i < ops.size(); ++i) {
      const OpCost& op_cost = op_costs.bodies[entry][i];
      body.footprint.append(op_cost.footprint);
      body.compute += op_cost.seconds;
      body.kernels[kernel_kind_of(ops[i].kind)] += op_cost.seconds;
      body.after = {body.after.seconds + op_cost.seconds, body.after.host + op_cost.host};
      std::optional<SyncPoint> sync_point;
      if (ops[i].kind == OpKind::wait) {
        sync_point = writer.wait(ops[i]);
      } else if (is_communication(ops[i].kind)) {
        sync_point = writer.start(ops, i, op_cost, static_cast<int32_t>(body.sync_points.size()));
      }
      if (sync_point)
        body.sync_points.emplace_back(*sync_point).before = std::exchange(body.after, {});
    }
    body.is_closed =
        !body.sync_points.empty() &&
        std::ranges::all_of(body.sync_points, [](const SyncPoint& sync_point) {
          return sync_point.kind != SyncPoint::open && sync_point.kind != SyncPoint::close &&
                 (sync_point.stream == Stream::model || sync_point.stream == Stream::ring);
        });
    summary.totals[entry] = {total(body.footprint.net), total(body.footprint.peak)};
    summary.most_sync_points = std::max(summary.most_sync_points, body.sync_points.size());
  }
  return summary;
}

std::shared_ptr<const BlockSummary> Summarizer::summarize(const SharedBlock& block) {
  const auto found = made_.find(block.get());
  if (found != made_.end() && !found->second.block.expired()) return found->second.summary;
  if (made_.size() >= sweep_at_) {
    std::erase_if(made_, [](const auto& entry) { return entry.second.block.expired(); });
    sweep_at_ = 2 * made_.size() + kSpareSummaries;
  }
  auto summary = std::make_shared<const BlockSummary>(summary_of(*block, gpu_));
  made_[block.get()] = {block, summary};
  return summary;
}

}  // namespace meshwright
