// Each rank squares the piece of the gradient that it holds, and the sums of `norm_sum` add those
// up. The norm is right if they bring each piece to a rank exactly once.

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "planner/lower/sharding.h"
#include "planner/lower/step_block.h"
#include "sim/rules/wiring_rules.h"

namespace meshwright {
namespace {

/// How many times each rank's term is in rank 0's total, after an all-reduce over each group.
std::vector<double> times_summed(const Mesh& mesh, const std::vector<Group>& groups) {
  std::vector<double> times(mesh.world_size());
  times[0] = 1;
  for (const Group group : groups | std::views::reverse) {
    std::vector<double> totals(times.size());
    for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
      totals[mesh[group].member(rank, 0)] += times[rank];
    }
    for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
      times[rank] = totals[mesh[group].member(rank, 0)];
    }
  }
  return times;
}

std::optional<Diagnostic> check_pieces(const Job& job, const Mesh& mesh, Owners owners) {
  const auto meant = [&](Group named) { return norm_group(named, job, mesh, owners); };
  std::vector<Group> summed;
  for (const Group named : job.wiring.norm_sum) {
    if (const auto group = meant(named)) summed.push_back(*group);
  }
  // The default names the groups over which the pieces differ.
  const std::vector<Group> needed = Wiring{}.norm_sum;
  const auto index_in = [&](Group named, Rank rank) {
    const auto group = meant(named);
    return group ? std::pair(mesh[*group].index_of(rank), mesh[*group].size())
                 : std::pair<int64_t, int64_t>(0, 1);
  };
  const auto piece_of = [&](Rank rank) {
    int64_t piece = 0;
    for (const Group named : needed) {
      const auto [index, size] = index_in(named, rank);
      piece = piece * size + index;
    }
    return piece;
  };

  const std::vector<double> times = times_summed(mesh, summed);
  std::vector<double> counts;
  for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
    const size_t piece = piece_of(rank);
    counts.resize(std::max(counts.size(), piece + 1));
    counts[piece] += times[rank];
  }
  const std::string_view whose =
      owners == Owners::dense ? "gradients" : "routed experts' gradients";
  for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
    if (counts[piece_of(rank)] > 0) continue;
    const auto apart = [&](Group named) { return index_in(named, rank) != index_in(named, 0); };
    const std::string_view name = name_of(*std::ranges::find_if(needed, apart));
    return Diagnostic{
        .rule = "gradient.norm_incomplete",
        .key = "wiring.norm_sum",
        .message = fmt::format("rank 0's norm leaves out the {} of rank {}, which holds another "
                               "part over `{}`",
                               whose, rank, name),
        .help = fmt::format("sum the squared norm over `{}` too, before the square root", name),
        .ranks = {0, rank}};
  }
  const double most = std::ranges::max(counts);
  if (most == 1) return std::nullopt;
  return Diagnostic{
      .rule = "gradient.norm_repeats",
      .key = "wiring.norm_sum",
      .message = fmt::format("rank 0 counts {} {:g} times, so their norm is {:.3g} times too large",
                             whose, most, std::sqrt(most)),
      .help =
          "sum it once over each group that splits the gradients, and not over their copies: "
          "`[pp, tp, fsdp, ep]`",
      .ranks = {0}};
}

void check_replicas(const WiredLayout& subject, Diagnostics& diagnostics) {
  const int64_t pp = subject.layout.pp();
  const Bucket* bucket = find_trained(
      subject, [&](const Replication& each) { return each.copies > 1 || (each.tied && pp > 1); });
  if (bucket == nullptr) return;
  const Replication& replication = bucket->replication;
  const Grouping& copies =
      subject.program->mesh[replication.copies > 1 ? replication.group : Group::pp];
  const std::vector pair{copies.member(0, 0), copies.member(0, copies.size() - 1)};
  diagnostics.push_back(
      {.rule = "gradient.norm_repeats",
       .key = "wiring.norm_counts_replicas",
       .message = fmt::format("ranks {} and {} hold copies of {}, and the norm counts each",
                              pair[0], pair[1], shown_name(bucket->parameters.front())),
       .help = "count a replicated or tied weight on one of its ranks only",
       .ranks = pair});
}

}  // namespace

void check_clip_norm(const WiredLayout& subject, Diagnostics& diagnostics) {
  if (!subject.plan.workload.clip_norm) return;
  if (subject.wiring().norm_counts_replicas) check_replicas(subject, diagnostics);
  if (subject.wiring().norm_sum == Wiring{}.norm_sum) return;
  for (const Owners owners : every<Owners>()) {
    const auto is_theirs = [&](const Replication& each) { return each.owners == owners; };
    if (find_trained(subject, is_theirs) == nullptr) continue;
    if (const auto fault = check_pieces(subject.job(), subject.program->mesh, owners)) {
      diagnostics.push_back(*fault);
      return;
    }
  }
}

}  // namespace meshwright
