#include <utility>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/mesh/wiring_values.h"
#include "sim/rules/wiring_rules.h"

namespace meshwright {

void check_device(const WiredLayout& subject, Diagnostics& diagnostics) {
  if (!subject.writes(Wired::device) || !subject.plan.cluster) return;
  const int64_t per_node = subject.wiring().gpus_per_node;
  const std::vector<int64_t> devices = subject.by_rank(Wired::device);
  const std::string help = "use `local_rank`, which torchrun gives as LOCAL_RANK";

  std::vector<Rank> last_user(per_node, -per_node);
  for (Rank rank = 0; rank < std::ssize(devices); ++rank) {
    const int64_t device = devices[rank];
    const int64_t node = rank / per_node;
    if (device < 0 || device >= per_node) {
      diagnostics.push_back(
          {.rule = "device.range",
           .key = plan_key(Wired::device),
           .message = fmt::format("rank {} asks for GPU {}, but node {} has {}", rank, device, node,
                                  format_count(per_node, "GPU") + ", from 0"),
           .help = help,
           .ranks = {rank}});
      return;
    }
    const Rank other = std::exchange(last_user[device], rank);
    if (other / per_node != node) continue;
    diagnostics.push_back(
        blame("device.shared", Wired::device, {Group::world, other, rank},
              fmt::format("ranks {} and {} both use GPU {} of node {}", other, rank, device, node),
              help + "; if each process sees only its own GPU, leave `device` out"));
    return;
  }
}

}  // namespace meshwright
