// A log is refused with a line of its own, or leaves every collective a finite time.

#include <algorithm>
#include <cmath>

#include "planner/base/console.h"
#include "planner/cluster/nccl_tests.h"
#include "planner/cost/collectives.h"
#include "tests/fuzz/fuzz.h"

namespace meshwright {

void fuzz(std::string_view text) {
  Profile profile;
  try {
    const auto op = text.size() % 2 == 0 ? std::optional(CollectiveKind::all_reduce) : std::nullopt;
    profile.collectives = parse_nccl_log(text, op);
  } catch (const BadText& bad) {
    return require(bad.line() <= std::ranges::count(text, '\n') + 1, "the line is in the file");
  }
  Cluster cluster{.gpu = {.nvlink = 1e11}, .gpus = 16, .nic_bandwidth = 1e10};
  cluster.gpu.profile = std::make_shared<const Profile>(std::move(profile));
  Network network(cluster);
  for (const int64_t members : {4, 16}) {
    const double seconds =
        collective_seconds({OpKind::all_gather, Group::dp, 0, 1e6}, {{{members, 1}}}, network);
    require(std::isfinite(seconds) && seconds > 0, "a collective takes some time");
  }
}

}  // namespace meshwright
