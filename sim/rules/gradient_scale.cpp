// Summed over dp × sp, the ranks' losses come to the global mean under `global_mean`, and to
// dp × sp times that under the other modes. So the gradient is right exactly when every divisor is
// that count times every loss scale.

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/mesh/wiring_values.h"
#include "sim/rules/wiring_rules.h"

namespace meshwright {
namespace {

/// A clause that names the degrees that equal `factor`, if any do.
std::string as_degrees(double factor, const WiredLayout& subject) {
  const Layout& layout = subject.layout;
  const auto size = [&](Group group) { return subject.mesh[group].size(); };
  std::vector<std::string> equal;
  const auto offer = [&](std::string name, int64_t degree) {
    if (static_cast<double>(degree) == factor) equal.push_back(std::move(name));
  };
  using enum Group;
  for (const Group group : {dp, sp, ep, etp, tp, pp}) {
    offer(fmt::format("{}_size", name_of(group)), size(group));
  }
  if (size(ulysses) == 1) offer("ring_size", size(ring));
  if (size(ring) == 1) offer("ulysses_size", size(ulysses));
  if (equal.empty()) {
    for (const Group group : {dp_replicate, dp_shard, ring, ulysses, dp_sp, fsdp, expert_dp}) {
      offer(fmt::format("{}_size", name_of(group)), size(group));
    }
    offer("world_size", layout.world_size());
  }
  offer("num_micro_batches", layout.num_micro_batches);
  return equal.empty() ? ""
                       : fmt::format("; that factor equals {}`{}`",
                                     equal.size() > 1 ? "each of " : "", fmt::join(equal, "`, `"));
}

/// `4 times too large`.
std::string describe_ratio(double ratio, const WiredLayout& subject) {
  if (ratio == 0) return "zero";
  if (ratio < 0) return fmt::format("{:g} times the right ones", ratio);
  const double factor = ratio > 1 ? ratio : 1 / ratio;
  const bool is_whole = std::abs(factor - std::round(factor)) < 1e-9 * factor;
  return fmt::format("{:g} times too {}{}", factor, ratio > 1 ? "large" : "small",
                     is_whole ? as_degrees(std::round(factor), subject) : "");
}

/// The one value of a key in the group that `rank` is in; or nothing, and a diagnostic.
std::optional<int64_t> uniform_value(const WiredLayout& subject, Wired key, Group among, Rank rank,
                                     Diagnostics& diagnostics) {
  if (!subject.writes(key)) return value_on(subject.wiring(), key, subject.mesh, rank);
  const std::vector<int64_t> values = subject.by_rank(key);
  for (const Rank other : subject.mesh[among].members(rank)) {
    if (values[other] == values[rank]) continue;
    diagnostics.push_back(blame("gradient.scale_differs", key, {among, rank, other},
                                fmt::format("`{}` is {} on rank {} but {} on rank {}", name_of(key),
                                            values[rank], rank, values[other], other),
                                "build it from sizes such as `dp_size`, not from ranks"));
    return std::nullopt;
  }
  return values[rank];
}

}  // namespace

void check_gradient_scale(const WiredLayout& subject, Diagnostics& diagnostics) {
  const Mesh& mesh = subject.mesh;
  const LossMode mode = subject.wiring().loss;
  // Only the last stage has a loss.
  const Rank last =
      mesh[Group::pp].member(0, is_v_shaped(subject.layout.schedule) ? 0 : subject.layout.pp() - 1);
  const auto scale = uniform_value(subject, Wired::loss_scale, Group::stage, last, diagnostics);
  const int64_t means = mode == LossMode::global_mean ? 1 : mesh[Group::dp_sp].size();

  const auto check = [&](Wired key, std::string rule, std::string_view gradients) {
    const auto divisor = uniform_value(subject, key, Group::world, 0, diagnostics);
    if (!scale || !divisor || (*divisor % means == 0 && *divisor / means == *scale)) return;
    const double right = static_cast<double>(*scale) * static_cast<double>(means);
    std::string help =
        mode == LossMode::global_mean
            ? "under `global_mean` the ranks' losses add up to the mean"
            : fmt::format("under `{}` each of the dp × sp ranks adds a whole mean", name_of(mode));
    help += *scale <= 0 ? "; use a positive `loss_scale`"
                        : fmt::format(", so set `{}` to {}{:.0f}", name_of(key),
                                      mode == LossMode::global_mean ? ""
                                      : *scale == 1 ? "`dp_size * sp_size`, here "
                                                    : "`dp_size * sp_size` times the scale, here ",
                                      right);
    diagnostics.push_back(
        {std::move(rule), plan_key(subject.writes(key) ? key : Wired::loss_scale),
         fmt::format("{} are {}", gradients,
                     describe_ratio(right / static_cast<double>(*divisor), subject)),
         std::move(help)});
  };
  check(Wired::grad_divisor, "gradient.scale", "gradients");
  const auto is_routed = [](const Replication& each) { return each.owners != Owners::dense; };
  if (subject.writes(Wired::expert_grad_divisor) && find_trained(subject, is_routed) != nullptr &&
      subject.by_rank(Wired::expert_grad_divisor) != subject.by_rank(Wired::grad_divisor)) {
    check(Wired::expert_grad_divisor, "gradient.expert_scale", "the routed experts' gradients");
  }
}

}  // namespace meshwright
