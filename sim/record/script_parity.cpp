// The ranks' gradients against a single rank's, and what the error looks like.

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "sim/record/posted_op.h"
#include "sim/record/script_rules.h"

namespace meshwright {
namespace {

/// Of a piece's norm. Sound scripts in fp32 are off by about 1e-6 of it.
constexpr double kGradientTolerance = 1e-4;
/// Of the whole gradient's norm, for one that is only rounding, such as a key bias's.
constexpr double kGradientFloor = 1e-6;

struct PieceError {
  std::string name;
  Rank rank;
  double relative;
  double scale;  ///< 0 unless it has the reference's direction.
};

void add_name(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

std::vector<PieceError> errors_of(const nlohmann::json& compared) {
  const double floor = kGradientFloor * compared.at("norm").get<double>();
  std::vector<PieceError> errors;
  for (const nlohmann::json& piece : compared.at("pieces")) {
    const double norm = piece.at("norm");
    const double reference = piece.at("reference_norm");
    const double distance = piece.at("distance");
    if (distance < 1e100 && distance <= kGradientTolerance * reference + floor) continue;
    const bool is_parallel = piece.at("product").get<double>() > (1 - 1e-6) * norm * reference;
    errors.push_back({piece.at("name"), piece.at("rank"), distance / std::max(reference, floor),
                      is_parallel ? norm / reference : 0});
  }
  return errors;
}

/// As in ", which is 1 / `dp`".
std::string degrees_equal_to(double scale, const Layout& layout) {
  const std::vector<std::pair<std::string, int64_t>> degrees{
      {"`dp`", layout.dp()}, {"`tp`", layout.tp()}, {"`sp`", layout.sp()},
      {"`pp`", layout.pp()}, {"`ep`", layout.ep},   {"the number of ranks", layout.world_size()}};
  std::string text;
  for (const auto& [name, degree] : degrees) {
    if (degree == 1 ||
        std::abs(std::max(scale, 1 / scale) / static_cast<double>(degree) - 1) > 1e-3)
      continue;
    if (!text.empty() && !name.starts_with('`')) break;
    text +=
        fmt::format("{}{}{}", text.empty() ? ", which is " : " or ", scale < 1 ? "1 / " : "", name);
  }
  return text;
}

Diagnostic mismatch_in(const nlohmann::json& compared, const std::vector<PieceError>& errors,
                       const Layout& layout) {
  Diagnostic fault{.rule = "parity.mismatch"};
  std::vector<std::string> wrong;
  std::set<Rank> ranks;
  for (const PieceError& error : errors) {
    add_name(wrong, error.name);
    ranks.insert(error.rank);
  }
  fault.ranks.assign(ranks.begin(), ranks.end());
  std::set<std::string> all;
  for (const auto& piece : compared.at("pieces")) all.insert(piece.at("name").get<std::string>());
  const bool is_all = wrong.size() == all.size();
  const std::string subject =
      fmt::format("in step {}, {} on {}", compared.at("step").get<int64_t>() + 1,
                  is_all ? "every gradient" : "the gradient of " + format_names(wrong),
                  format_ranks(fault.ranks));

  const auto [least, most] = std::ranges::minmax(errors, {}, &PieceError::scale);
  const double worst = std::ranges::max(errors, {}, &PieceError::relative).relative;
  if (worst > 1e50) {
    fault.message = fmt::format("{} is not finite, there or on a single rank", subject);
    fault.help = "look for a division by a count that is 0, or for weights that were never set";
  } else if (least.scale > 0 && most.scale < least.scale * 1.001) {
    fault.message = fmt::format("{} is {:.5g} times a single rank's{}", subject, least.scale,
                                degrees_equal_to(least.scale, layout));
    fault.help =
        "look at what divides the loss and these gradients: a sum where a mean is due, or "
        "the reverse, or a clip by another norm";
  } else if (least.scale > 0) {
    fault.message =
        fmt::format("{} has a single rank's direction, but from {:.4g} to {:.5g} times its size",
                    subject, least.scale, most.scale);
    fault.help = "look for a clip or a divisor that each rank computes from its own share";
  } else {
    fault.message = fmt::format("{} is off from a single rank's by up to {:.3g}% of its norm",
                                subject, 100 * worst);
    fault.help = is_all ? "look at the loss (a mean of the ranks' means is not the mean), and at "
                          "what the ranks exchange in the forward pass"
                        : "look for a missing sum of these gradients, or for a split or a gather "
                          "after these weights whose backward pass is not its transpose";
  }
  if (!is_all)
    fault.message +=
        fmt::format("; the other {} are right", format_count(std::ssize(all) - std::ssize(wrong)));
  return fault;
}

/// The first, where several optimizers take turns.
const nlohmann::json* update_of(const Recording& run, Rank rank, int64_t step) {
  const auto updates = observed(run.observations[rank], "update");
  const auto found =
      std::ranges::find_if(updates, [&](const auto* each) { return each->at("step") == step; });
  return found == updates.end() ? nullptr : *found;
}

/// A clip hides a wrong scale from the gradients if it acts, and a wrong norm if it does not.
std::optional<Diagnostic> norm_mismatch(const Recording& run, const nlohmann::json& compared,
                                        const Layout& layout) {
  if (compared.at("clips").size() != 1) return std::nullopt;
  const double reference = compared.at("clips")[0];
  std::optional<Diagnostic> fault;
  for (Rank rank = 0; rank < layout.world_size(); ++rank) {
    const nlohmann::json* update = update_of(run, rank, compared.at("step"));
    if (update == nullptr || update->at("clips").size() != 1) continue;
    const double norm = update->at("clips")[0][0];
    if (std::abs(norm - reference) <= kGradientTolerance * reference) continue;
    if (!fault) {
      fault = {.rule = "parity.norm",
               .message = fmt::format(
                   "in step {}, rank {} clips by a norm of {:.6g}: {:.5g} times a single rank's{}",
                   compared.at("step").get<int64_t>() + 1, rank, norm, norm / reference,
                   degrees_equal_to(norm / reference, layout)),
               .help =
                   "the norm must count each weight once, over all shards and stages; if it "
                   "does, the gradients had the wrong scale before the clip"};
    }
    fault->ranks.push_back(rank);
    add_site(fault->sites, call_site(update->at("clips")[0][2], rank));
  }
  return fault;
}

void note_gaps(const Recording& run, const Recording& reference, GradientComparison& result) {
  for (const nlohmann::json* told : observed(reference.observations[0], "parts")) {
    for (const auto& part : told->at("parts")) result.parts[{part[0], part[1]}] = part[2];
    if (const std::vector<std::string> names = told->at("only_on_ranks"); !names.empty()) {
      result.not_checked.push_back(fmt::format("a single rank has no {}", format_names(names)));
    }
  }
  int64_t unnamed = 0;
  bool clips = false;
  bool has_clipped = false;
  for (const auto& observations : run.observations) {
    for (const nlohmann::json* update : observed(observations, "update")) {
      if (update->at("step") >= result.steps) continue;
      unnamed = std::max<int64_t>(unnamed, update->at("unnamed"));
      for (const auto& clip : update->at("clips")) {
        clips = true;
        has_clipped |= clip[0] > clip[1];
      }
    }
  }
  if (unnamed > 0) {
    result.doubts.push_back(fmt::format("{} of an optimizer could not be traced to a parameter",
                                        format_count(unnamed, "tensor")));
  }
  if (clips && !has_clipped) {
    result.not_checked.emplace_back(
        "the clip never acted, so only its norm was compared; lower its limit");
  }
}

}  // namespace

GradientComparison compare_gradients(const Recording& run, const Recording& reference,
                                     const Layout& layout) {
  GradientComparison result;
  std::set<std::string> names;
  std::vector<std::string> unloaded;
  const auto report = [&](Diagnostic fault, int64_t step) {
    if (std::ranges::count(result.diagnostics, fault.rule, &Diagnostic::rule) > 0) return;
    for (const Rank rank : fault.sites.empty() ? fault.ranks : std::vector<Rank>()) {
      if (const auto* update = update_of(run, rank, step))
        add_site(fault.sites, call_site(update->at("site"), rank));
    }
    result.diagnostics.push_back(std::move(fault));
  };
  const auto every_compared = observed(reference.observations[0], "compared");
  for (const nlohmann::json* compared : every_compared) {
    const int64_t step = compared->at("step");
    const bool is_first_optimizer = step >= result.steps;
    // Once copies have parted, later steps only show that damage.
    if (is_first_optimizer && !result.diagnostics.empty()) break;
    result.steps = step + 1;
    result.doubts = compared->at("doubts");
    unloaded = compared->at("unloaded");
    for (const auto& piece : compared->at("pieces")) {
      names.insert(piece.at("name").get<std::string>());
      result.max_abs_diff = std::max<double>(result.max_abs_diff, piece.at("largest"));
    }
    const std::vector<PieceError> errors = errors_of(*compared);
    for (const PieceError& error : errors) add_name(result.mismatched, error.name);
    if (!errors.empty()) report(mismatch_in(*compared, errors, layout), step);
    if (const auto fault = norm_mismatch(run, *compared, layout); fault && is_first_optimizer)
      report(*fault, step);

    const std::vector<std::string> missing = compared->at("missing");
    for (const std::string& name : missing) add_name(result.missing, name);
    if (missing.empty()) continue;
    report(
        {.rule = "parity.missing",
         .message = fmt::format(
             "in step {} a single rank updates {}, and for some of that no rank has a gradient",
             step + 1, format_names(missing)),
         .help = "look for a collective that autograd does not know, which cuts the graph, or for "
                 "an optimizer that was made before the weights were sharded",
         .ranks = {0}},
        step);
  }
  result.tensors = std::ssize(names);
  if (!unloaded.empty()) {
    result.doubts.push_back(
        fmt::format("{} could not be put together from the ranks' pieces", format_names(unloaded)));
  }
  note_gaps(run, reference, result);
  return result;
}

}  // namespace meshwright
