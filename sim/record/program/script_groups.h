#pragma once

#include <map>
#include <string>
#include <vector>

#include "planner/base/diagnostic.h"
#include "planner/ir/op.h"
#include "planner/job/layout.h"
#include "planner/mesh/mesh.h"

namespace meshwright {

/// Finds the process groups of a script among those of its plan. A recording has only the members
/// of the groups of the ranks that ran, and a cost needs all groups of a kind, which share links.
class ScriptGroups {
 public:
  /// `names_dp`: the plan gives `dp`, and not its two axes.
  ScriptGroups(const Layout& layout, bool names_dp);

  /// The kind of group in which `rank` has these members. Experts often trade tokens among the
  /// ranks of another axis, so the op decides between equal ones. One that the plan lacks is added
  /// to the mesh, or refused if the other groups of its kind cannot be told from it.
  Group find(Rank rank, std::vector<Rank> members, OpKind kind);

  [[nodiscard]] const Mesh& mesh() const { return mesh_; }
  [[nodiscard]] const Diagnostics& warnings() const { return warnings_; }

 private:
  Group add(Rank rank, const std::vector<Rank>& members);

  Mesh mesh_;
  std::vector<Group> known_;  ///< In the order in which their names are preferred.
  std::map<std::string, int> name_uses_;
  Diagnostics warnings_;
};

/// Groups that carry the same kind of traffic take turns on one stream.
Stream stream_for(Group group);

}  // namespace meshwright
