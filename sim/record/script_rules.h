// The rules for what a script's ranks were seen to do. python/meshwright_recorder/check/observer.py
// and reference.py say what the observations hold.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "planner/job/layout.h"
#include "planner/mesh/mesh.h"
#include "sim/record/recording.h"

namespace meshwright {

/// The heads of one kind, in order.
std::vector<const nlohmann::json*> observed(const std::vector<Observation>& all,
                                            std::string_view what);

/// The first few, in backquotes.
std::string format_names(const std::vector<std::string>& names);

enum class ParityOutcome : uint8_t { unknown, agrees, differs };

/// Who read which samples, and drew which noise. Peers may differ and make up for it later, which
/// `parity` shows.
void check_samples(const Recording& run, const Mesh& mesh, ParityOutcome parity,
                   Diagnostics& found);

/// By rank and name: equal for pieces that are the same part of the single rank's model.
using ModelParts = std::map<std::pair<Rank, std::string>, std::string>;

/// Copies of a weight, or of its gradient, that differ. With no `parts`, a shard made by hand
/// cannot always be told from a copy; the names for which it could not are returned.
std::vector<std::string> check_copies(const Recording& run, const Layout& layout, const Mesh& mesh,
                                      const ModelParts& parts, Diagnostics& found);

struct GradientComparison {
  int64_t steps = 0;
  int64_t tensors = 0;
  double max_abs_diff = 0;
  std::vector<std::string> mismatched;
  std::vector<std::string> missing;
  Diagnostics diagnostics;
  std::vector<std::string> not_checked;
  std::vector<std::string> doubts;  ///< Why a mismatch may be no fault of the script's.
  ModelParts parts;
};

GradientComparison compare_gradients(const Recording& run, const Recording& reference,
                                     const Layout& layout);

}  // namespace meshwright
