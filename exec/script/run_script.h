#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "exec/run.h"
#include "exec/script/trials.h"

namespace meshwright {

/// How the user's job did with one layout.
struct TrialResult {
  Layout layout;
  std::vector<std::string> words;
  std::optional<Job> job;  ///< With `predicted`, only of a plan that has a model and a workload.
  std::optional<Prediction> predicted;
  std::optional<Measurement> measured;  ///< Its steps are not split into compute and the rest.
  RankResult setup;                     ///< The first rank's device.
  std::vector<std::string> written;     ///< The files that it would have changed.
  Diagnostics diagnostics;

  [[nodiscard]] bool ok() const { return measured && !has_errors(diagnostics); }
};

struct ScriptRunReport {
  /// Those that finished come first, fastest first.
  std::vector<TrialResult> trials;
  Diagnostics diagnostics;
};

/// Times the script with the plan's layout, or with each of the best. `keep` sees the report after
/// each. Throws a `Failure` if nothing could be started.
void run_script(const Plan& plan, const Script& script, const TrialOptions& options,
                WorkerGroup& worker_group, const std::function<void(const ScriptRunReport&)>& keep);

}  // namespace meshwright
