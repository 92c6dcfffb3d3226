#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "ui/report/picture.h"

namespace meshwright::gui {

/// The plan after one change.
struct Alternative {
  std::string change;  ///< `recompute: full`
  std::string text;
  Cost cost;
  report::CostTrees trees;
  bool is_of_runtime = false;
};

/// Each degree a step up and down, and each option that saves time or memory. Those that break a
/// rule other than one of memory are left out.
std::vector<Alternative> alternatives_of(const report::Picture& picture,
                                         const std::stop_token& stop);

struct Remedy {
  const Alternative* alternative;
  double saved;
};

/// Those that shrink a node of one of the trees by 2% or more, the largest saving first. Ones that
/// fit come before those that do not.
std::vector<Remedy> remedies_for(const std::vector<Alternative>& alternatives,
                                 const report::CostTrees& now,
                                 report::CostNode report::CostTrees::* tree,
                                 const report::CostPath& path);

}  // namespace meshwright::gui
