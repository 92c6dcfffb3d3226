#pragma once

#include "planner/ir/program.h"
#include "planner/ir/rank_classes.h"
#include "planner/plan/plan.h"

// The static rules, one to a file. They read the program at its real sizes and with its real
// schedule, and work on classes of ranks, so their time does not grow with the number of ranks.
namespace meshwright {

/// Each collective fits its group: the number of members, the shape of the result, and equal
/// sizes on all members. Each transfer has a peer.
void check_groups(const Program& program, const RankClasses& classes, Diagnostics& diagnostics);

/// Reports the first ops of a communicator that differ in kind, size or type, or else a deadlock.
/// Needs a program that passes `check_groups`.
void check_matching(const Program& program, RankClasses& classes, Diagnostics& diagnostics);

/// `check_groups`, then `check_matching`: whether the program can run at all.
Diagnostics verify(const Program& program);

void check_memory(const Job& job, const Cluster& cluster, Diagnostics& diagnostics);

/// Warns of `tp`, `ulysses` and expert traffic on the network, which stalls every layer; and of
/// rings and shards that only a bad fit takes there. One such group is enough: the step waits for
/// it.
void check_placement(const Layout& layout, const Cluster& cluster, Diagnostics& diagnostics);

// The assertions of `expect`.
void check_expected_groups(const Expect& expect, const Mesh& mesh, Diagnostics& diagnostics);
void check_within_node(const Expect& expect, const Mesh& mesh, const Cluster& cluster,
                       Diagnostics& diagnostics);
void check_budgets(const Expect& expect, const Job& job, const Cluster& cluster,
                   Diagnostics& diagnostics);

}  // namespace meshwright
