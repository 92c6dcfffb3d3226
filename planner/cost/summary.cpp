#include "planner/cost/summary.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "planner/cost/host_memory.h"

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

class MarkWriter {
 public:
  MarkWriter(const Block& block, BlockSummary& summary)
      : summary_(summary), started_(block.values.size()) {}

  Seam start(const Body& body, size_t index, const Price& price, int32_t number) {
    const Op& op = body[index];
    Seam mark{.cover = price.cover,
              .stream = op.stream,
              .group = price.exchange.group,
              .exchange = intern(price.exchange, summary_.exchanges),
              .handle = number};
    if (op.kind == OpKind::send) {
      mark.kind = Seam::send;
      return mark;
    }
    if (is_awaited_within(body, index)) {
      mark.kind = op.kind == OpKind::receive ? Seam::receive : Seam::start;
    } else {
      mark.kind = Seam::open;
      mark.handle = intern(handle_of(op), opened_);
      summary_.open_handles = static_cast<int32_t>(opened_.size());
    }
    started_[handle_of(op)] = mark;
    return mark;
  }

  /// Nothing for the wait for a send, which is long over. A start's body comes before its wait's.
  std::optional<Seam> wait(const Op& op) {
    std::optional<Seam> mark = std::exchange(started_[handle_of(op)], std::nullopt);
    if (mark) mark->kind = mark->kind == Seam::open ? Seam::close : Seam::wait;
    return mark;
  }

 private:
  BlockSummary& summary_;
  std::vector<ValueId> opened_;
  std::vector<std::optional<Seam>> started_;  ///< By value.
};

}  // namespace

BlockSummary summary_of(const Block& block, const Gpu& gpu, const Runtime& runtime,
                        Dropout dropout) {
  const BlockPrices prices = prices_of(block, gpu, runtime, dropout);
  BlockSummary summary{.resident = prices.resident, .on_host = bytes_on_host(block, runtime)};
  MarkWriter writer(block, summary);
  for (const Entry entry : every<Entry>()) {
    const Body& ops = block.bodies[entry];
    BodySummary& body = summary.bodies[entry];
    for (size_t i = 0; i < ops.size(); ++i) {
      const Price& price = prices.bodies[entry][i];
      body.footprint.append(price.footprint);
      body.compute += price.seconds;
      body.after = {body.after.seconds + price.seconds, body.after.host + price.host};
      std::optional<Seam> mark;
      if (ops[i].kind == OpKind::wait) {
        mark = writer.wait(ops[i]);
      } else if (is_communication(ops[i].kind)) {
        mark = writer.start(ops, i, price, static_cast<int32_t>(body.marks.size()));
      }
      if (mark) body.marks.emplace_back(*mark).before = std::exchange(body.after, {});
    }
    body.is_closed = !body.marks.empty() && std::ranges::all_of(body.marks, [](const Seam& mark) {
      return mark.kind != Seam::open && mark.kind != Seam::close &&
             (mark.stream == Stream::model || mark.stream == Stream::ring);
    });
    summary.totals[entry] = {total(body.footprint.net), total(body.footprint.peak)};
    summary.most_marks = std::max(summary.most_marks, body.marks.size());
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
  auto summary = std::make_shared<const BlockSummary>(summary_of(*block, gpu_, runtime_, dropout_));
  made_[block.get()] = {block, summary};
  return summary;
}

}  // namespace meshwright
