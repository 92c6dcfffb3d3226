#include <fmt/format.h>

#include "sim/rules/wiring_rules.h"

namespace meshwright {

void check_noise_seed(const WiredLayout& subject, Diagnostics& diagnostics) {
  const auto& model = subject.plan.model;
  if (!subject.writes(Wired::noise_seed) || (model && !model->is_diffusion())) return;
  const std::vector<int64_t> seeds = subject.by_rank(Wired::noise_seed);
  const std::string help = "seed the noise with a constant plus `dp_rank`";

  if (const auto pair = find_unequal(seeds, subject.mesh, kSampleGroups)) {
    diagnostics.push_back(blame(
        "seed.noise_differs", Wired::noise_seed, *pair,
        fmt::format(
            "ranks {} and {} share their `{}` group, and so a sample, but draw its noise with "
            "seeds {} and {}",
            pair->first, pair->second, name_of(pair->group), seeds[pair->first],
            seeds[pair->second]),
        help + ", or broadcast it within the group"));
  } else if (const auto equal = find_equal(seeds, subject.mesh, Group::dp)) {
    diagnostics.push_back(blame(
        "seed.noise_repeats", Wired::noise_seed, *equal,
        fmt::format("ranks {} and {} hold different samples, but both draw noise and timesteps "
                    "with seed {}",
                    equal->first, equal->second, seeds[equal->first]),
        help));
    diagnostics.back().severity = Severity::warning;
  }
}

}  // namespace meshwright
