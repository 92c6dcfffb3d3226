#include "exec/admission.h"

#include <algorithm>

#include <fmt/format.h>
#include <unistd.h>

#include "exec/launch.h"
#include "exec/verdict.h"
#include "planner/base/quantity.h"
#include "planner/cost/cached/host_memory.h"
#include "planner/plan/resolve.h"
#include "sim/check.h"
#include "sim/local/twin.h"

namespace meshwright {
namespace {

/// What a process with LibTorch takes before its first tensor, beyond the pages that all share.
constexpr double kProcessBytes = 0x1p26;

double host_bytes() {
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

std::string bytes(double value) { return format_quantity(value, Dimension::bytes); }

/// What offload keeps on the host for the ranks from `first` to before `end`.
double offloaded_bytes(const Job& job, Rank first, Rank end) {
  if (job.layout.offload == Offload::none && !job.layout.offload_optimizer) return 0;
  CostModel model(job, {});
  const StageSummaries stages = model.summarize(job.layout);
  const Mesh mesh(job.layout);
  double all = 0;
  for (Rank rank = first; rank < end; ++rank) {
    all += bytes_on_host(stages, mesh[Group::pp].index_of(rank));
  }
  return all;
}

}  // namespace

Layout admit(const Plan& plan, bool is_stand_in, Diagnostics& warnings) {
  require_keys(plan, Needs::job);
  CheckReport report = check_statically(plan);
  for (Diagnostic& diagnostic : report.diagnostics) {
    // The real machine is asked in place of an assumed one.
    const bool is_assumed = area(diagnostic) == "memory" &&
                            diagnostic.key == "cluster.host_memory" &&
                            !plan.cluster.value().host_memory;
    if (is_assumed ||
        (is_stand_in && (area(diagnostic) == "memory" || area(diagnostic) == "expect"))) {
      diagnostic.severity = Severity::warning;
    }
  }
  throw_if_errors(report.diagnostics);
  warnings = std::move(report.diagnostics);
  return report.layout.value();
}

void check_solo_rank(Rank rank, int64_t world_size) {
  if (rank < world_size) return;
  throw Failure(Diagnostic{
      .rule = "input.solo",
      .key = "layout",
      .message =
          fmt::format("there is no rank {} among {}", rank, format_count(world_size, "rank")),
      .help = fmt::format("give `--solo` a rank from 0 to {}", world_size - 1)});
}

void check_verifiable(const Job& job, bool is_twin) {
  const double needed = parity_bytes(in_fp32(job));
  if (needed <= kSimulationBytes) return;
  throw Failure(Diagnostic{
      .rule = "input.limit",
      .key = "model",
      .message = fmt::format("`--verify` would take about {} on rank 0, and the limit is {}",
                             bytes(needed), bytes(kSimulationBytes)),
      .help = is_twin ? "verify the same layout with a smaller `dp`"
                      : "add `--twin`, which runs this layout on a small model"});
}

void check_offload(const Job& job, std::optional<Rank> solo) {
  Rank first = solo.value_or(0);
  Rank end = solo ? first + 1 : job.layout.world_size();
  if (const auto launch = find_launch(); launch && !solo) {
    // Each process counts those of its machine up to itself, so the last one counts them all.
    first = std::max<Rank>(0, launch->rank - launch->local_rank);
    end = launch->rank + 1;
  }
  const double needed = offloaded_bytes(job, first, end);
  if (needed <= host_bytes()) return;
  throw Failure(Diagnostic{
      .rule = std::string(kOutOfMemoryRule),
      .key = "layout",
      .message = fmt::format("offload would keep {} in host memory for {}, but this machine has {}",
                             bytes(needed), format_count(end - first, "rank"), bytes(host_bytes())),
      .help = "write this machine's memory as `cluster.host_memory`, and `meshwright plan` lists "
              "layouts that fit"});
}

void check_host_memory(const Job& job, const std::optional<Memory>& solo,
                       Diagnostics& diagnostics) {
  const int64_t ranks = solo ? 1 : job.layout.world_size();
  const Rank first = solo ? Mesh(job.layout)[Group::pp].member(0, solo->stage) : 0;
  const double needed = (solo ? total(solo->by_use) : local_bytes(job)) +
                        offloaded_bytes(job, first, first + ranks) +
                        static_cast<double>(ranks) * kProcessBytes;
  if (needed <= host_bytes()) return;
  diagnostics.push_back(
      {.rule = std::string(kOutOfMemoryRule),
       .key = "layout",
       .message = fmt::format("{} on the CPU would take {} of memory, but this machine has {}",
                              format_count(ranks, "rank"), bytes(needed), bytes(host_bytes())),
       .help = "`--twin` runs the layout on a small model, `--solo RANK` runs one rank, and "
               "`torchrun` or `srun` spread the ranks over machines"});
}

}  // namespace meshwright
