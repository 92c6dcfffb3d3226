#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/ir/program.h"
#include "planner/models/saved_step.h"
#include "planner/nn/recipe.h"

namespace meshwright {

using NamedFloats = std::map<std::string, Floats>;

/// The experts that a rank chose for a token, and the router's logits that it chose by.
struct Choice {
  std::span<const float> logits;
  std::span<const float> experts;
};

/// What the oracle computed.
struct Reference {
  Floats outputs;             ///< [sample, token, feature], of every checked step.
  std::optional<float> loss;  ///< With all that follows, only of training.
  NamedFloats gradients;      ///< Before clipping.
  std::optional<float> norm;  ///< If the workload clips,
  double max_norm = 0;        ///< and a threshold low enough that it does.
  NamedFloats weights;        ///< After the update.
  bool met_near_tie = false;  ///< Rounding may have made some rank choose other experts.
};

/// What the `probe` ops of some ranks of one role saw, in program order. Each probe holds the
/// ranks' values one after another.
struct Readings {
  std::vector<Rank> ranks;
  std::vector<Floats> probes;
  bool replay_exact = true;
};

struct Parity {
  int64_t ranks = 0;
  int64_t tensors = 0;
  double max_abs_diff = 0;
  std::vector<std::string> mismatched;
  std::vector<std::string> missing;      ///< Some element of these is on no rank.
  std::optional<Diagnostic> diagnostic;  ///< The first mismatch, in the order of computation.

  std::optional<bool> replay_exact;  ///< Set if regions were replayed.
  /// The largest error, as a share of what its element may have.
  std::optional<double> tolerance_used;

  /// Assembled from the ranks.
  float loss = 0;
  NamedFloats gradients;
  Floats logits;  ///< Of a job that generates: [request, token, vocabulary].

  [[nodiscard]] bool ok() const { return !diagnostic; }
};

/// One step of every rank, held against the oracle.
struct Simulation {
  Parity parity;
  double seconds = 0;  ///< Of the ranks' step alone.
};

/// Every choice of experts in `readings`, which must outlive the result.
std::vector<Choice> choices_in(const Program& program, const Job& job,
                               std::span<const Readings> readings);

/// Holds every copy of every probed value, on every rank, against the reference. A job that
/// generates is given `as_whole_pass`, here and to the oracle and the interpreters.
Parity compare(const Program& program, const Job& job, std::span<const Readings> readings,
               const Reference& reference);

}  // namespace meshwright
