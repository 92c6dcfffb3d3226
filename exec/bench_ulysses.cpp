#include "exec/bench_ulysses.h"

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/ir/size.h"
#include "planner/plan/resolve.h"

namespace meshwright {
namespace {

constexpr double kMostBytes = 0x1p36;

[[noreturn]] void refuse(std::string rule, std::string message, std::string help) {
  throw Failure(Diagnostic{std::move(rule), "layout", std::move(message), std::move(help)});
}

Layout layout_of(const Plan& plan, const UlyssesOptions& options, const WorkerGroup& worker_group) {
  Diagnostics diagnostics;
  PartialLayout written = plan.layout;
  if (options.ulysses || options.ring || !plan.lines.contains("layout")) {
    written = {};
    const int64_t ring = options.ring.value_or(1);
    written.degrees[Axis::ring] = ring;
    written.degrees[Axis::ulysses] = options.ulysses.value_or(
        std::max<int64_t>(1, worker_group.launched_size().value_or(1) / ring));
  }
  const auto layout = resolve_layout(written, std::nullopt, {}, diagnostics);
  throw_if_errors(diagnostics);
  if (layout.value().ulysses() == 1) {
    refuse("input.no_groups", "with `ulysses` at 1 there is no all-to-all to time",
           "give `--ulysses`, or a plan that has it, or start the ranks with a launcher");
  }
  return layout.value();
}

UlyssesShape shape_of(const Plan& plan, const Layout& layout, const UlyssesOptions& options) {
  UlyssesShape usual;
  if (plan.model) {
    usual.heads = round_up(ceil_div(plan.model->backbone().heads, layout.tp()), layout.ulysses());
    usual.head_dim = plan.model->backbone().head_dim;
  }
  if (plan.workload.seq_len > 0) usual.local_tokens = ceil_div(plan.workload.seq_len, layout.sp());
  if (plan.lines.contains("workload")) usual.dtype = plan.workload.dtype;
  return {options.batch.value_or(layout.micro_batch_size),
          options.local_tokens.value_or(usual.local_tokens),
          options.heads.value_or(usual.heads),
          options.head_dim.value_or(usual.head_dim),
          options.dtype.value_or(usual.dtype),
          options.warm_up,
          options.iterations};
}

void check_shape(const UlyssesTimes& times) {
  const int64_t heads = times.shape.heads;
  const int64_t members = times.layout.ulysses();
  if (heads % members != 0) {
    refuse("shape.heads", fmt::format("`ulysses` {} does not divide {} heads", members, heads),
           fmt::format("strict mode needs that; `uaa` would pad them to `--heads {}`",
                       round_up(heads, members)));
  }
  if (times.bytes() > kMostBytes) {
    refuse("input.limit",
           fmt::format("an iteration would move {}, and the limit is {}",
                       format_quantity(times.bytes(), Dimension::bytes),
                       format_quantity(kMostBytes, Dimension::bytes)),
           "lower `--local-tokens` or `--batch`");
  }
}

void check_limits(const UlyssesOptions& options, UlyssesTimes& times) {
  const std::string help =
      "if the machine was otherwise idle, look at the links with `bench collectives`";
  if (const double ratio = times.uaa / times.strict; ratio > options.max_ratio.value_or(ratio)) {
    times.diagnostics.push_back(
        {"expect.max_ratio", "",
         fmt::format("`uaa` takes {:.3g} times as long as strict, and the limit is {}", ratio,
                     options.max_ratio.value()),
         help});
  }
  if (const double ms = times.uaa * 1e3; ms > options.max_ms.value_or(ms)) {
    times.diagnostics.push_back(
        {"expect.max_ms", "",
         fmt::format("`uaa` takes {:.3g} ms an iteration, and the limit is {}", ms,
                     options.max_ms.value()),
         help});
  }
}

}  // namespace

double UlyssesTimes::bytes() const {
  return 4 * 2 * bytes_of(shape.dtype) *
         expected_elements({shape.local_tokens, shape.batch, shape.heads, shape.head_dim});
}

UlyssesTimes bench_ulysses(const Plan& plan, const UlyssesOptions& options,
                           WorkerGroup& worker_group) {
  UlyssesTimes times;
  const std::vector<Task> tasks = worker_group.muster([&] {
    times.layout = layout_of(plan, options, worker_group);
    times.shape = shape_of(plan, times.layout, options);
    check_shape(times);
    worker_group.enlist(whole_world(times.layout.world_size()));
    return std::vector{Task{
        .kind = Task::ulysses, .plan = plan_for_ranks(plan, times.layout), .shape = times.shape}};
  });
  const Outcome outcome = worker_group.perform(tasks.front());
  throw_if_errors(outcome.faults);
  for (const RankStatus& rank : outcome.ranks) {
    times.strict = std::max(times.strict, rank.result.ulysses_seconds.at(0));
    times.uaa = std::max(times.uaa, rank.result.ulysses_seconds.at(1));
  }
  if (!outcome.ranks.empty()) check_limits(options, times);
  return times;
}

}  // namespace meshwright
