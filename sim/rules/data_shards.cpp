// If the ranks that work on the same samples agree on a shard, there is one shard for each of the
// `dp` data ranks, on equally many ranks. If those are in range and distinct, and there are `dp`
// shards in all, then each is read exactly once: an epoch's shards are disjoint and complete.

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/mesh/wiring_values.h"
#include "sim/rules/wiring_rules.h"

namespace meshwright {
namespace {

/// `dp_rank` as arithmetic on the rank, where the data axes lie side by side.
std::string remedy(const Mesh& mesh) {
  const Grouping& dp = mesh[Group::dp];
  const std::string help = "give the sampler `dp_rank`";
  if (dp.size() == 1) return help + ", which is 0 on every rank here";
  if (dp.dims.size() > 1 || dp.device_order) return help + ", the rank's index in its `dp` group";
  const int64_t stride = dp.dims[0].stride;
  return fmt::format("{}, which here is `rank{} % {}`", help,
                     stride > 1 ? fmt::format(" // {}", stride) : "", dp.size());
}

std::optional<Diagnostic> check_data_rank(const WiredLayout& subject) {
  const Mesh& mesh = subject.mesh;
  const std::vector<int64_t> shards = subject.by_rank(Wired::data_rank);
  if (const auto pair = find_unequal(shards, mesh, kSampleGroups)) {
    return blame(
        "data.peers_differ", Wired::data_rank, *pair,
        fmt::format("ranks {} and {} share their `{}` group but read shards {} and {}", pair->first,
                    pair->second, name_of(pair->group), shards[pair->first], shards[pair->second]),
        remedy(mesh));
  }
  const int64_t dp = subject.layout.dp();
  const auto stray = std::ranges::find_if(shards, [&](int64_t i) { return i < 0 || i >= dp; });
  if (stray != shards.end()) {
    const Rank rank = stray - shards.begin();
    return Diagnostic{.rule = "data.range",
                      .key = plan_key(Wired::data_rank),
                      .message = fmt::format("rank {} reads shard {}, but dp {} has shards 0 to {}",
                                             rank, *stray, dp, dp - 1),
                      .help = remedy(mesh),
                      .ranks = {rank}};
  }
  const auto pair = find_equal(shards, mesh, Group::dp);
  if (!pair) return std::nullopt;
  std::vector<bool> is_read(dp);
  for (const int64_t shard : shards) is_read[shard] = true;
  return blame("data.shared_shard", Wired::data_rank, *pair,
               fmt::format("ranks {} and {} are different data ranks but both read shard {}, and "
                           "no rank reads shard {}",
                           pair->first, pair->second, shards[pair->first],
                           std::ranges::find(is_read, false) - is_read.begin()),
               remedy(mesh));
}

std::optional<Diagnostic> check_data_world(const WiredLayout& subject) {
  const int64_t dp = subject.layout.dp();
  const std::vector<int64_t> counts = subject.by_rank(Wired::data_world);
  const auto wrong = std::ranges::find_if(counts, [&](int64_t count) { return count != dp; });
  if (wrong == counts.end()) return std::nullopt;
  const Rank rank = wrong - counts.begin();
  return Diagnostic{
      .rule = "data.world",
      .key = plan_key(Wired::data_world),
      .message = fmt::format("rank {} cuts the data into {}, but the layout has {}, so {}", rank,
                             format_count(*wrong, "shard"), format_count(dp, "data rank"),
                             *wrong > dp ? "some shards have no reader of their own"
                                         : "data ranks read the same samples"),
      .help = "give the sampler `dp_size`; no other axis adds samples",
      .ranks = {rank}};
}

}  // namespace

void check_data_shards(const WiredLayout& subject, Diagnostics& diagnostics) {
  if (subject.writes(Wired::data_rank)) {
    if (const auto fault = check_data_rank(subject)) diagnostics.push_back(*fault);
  }
  if (subject.writes(Wired::data_world)) {
    if (const auto fault = check_data_world(subject)) diagnostics.push_back(*fault);
  }
}

}  // namespace meshwright
