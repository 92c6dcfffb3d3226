#include "sim/record/reference_run.h"

#include <algorithm>
#include <cstdio>
#include <tuple>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace meshwright {
namespace {

/// The likeliest first. replay.py says what they mean.
std::vector<nlohmann::json> replay_methods(const Recording& run, const Layout& layout) {
  const bool has_loader =
      std::ranges::any_of(observed(run.observations[0], "inputs"),
                          [](const auto* each) { return !each->at("loaders").empty(); });
  std::vector<nlohmann::json> sources{{{"source", has_loader ? "loader" : "draws"}}};
  if (!has_loader && !observed(run.observations[0], "array").empty()) {
    sources.push_back({{"source", "draws"}, {"joins_arrays", true}});
  }
  sources.push_back({{"source", "inputs"}});
  std::vector<nlohmann::json> methods;
  for (nlohmann::json& method : sources) {
    for (const int64_t joined : {layout.dp(), int64_t{1}}) {
      method["joined"] = joined;
      if (methods.empty() || methods.back() != method) methods.push_back(method);
    }
  }
  return methods;
}

RecordOptions reference_options(const ReferenceRun& reference, Recording& run) {
  RecordOptions options{.recorder = "check", .settings = reference.settings};
  options.settings["payloads"] = nlohmann::json::array();
  for (Rank rank = 0; rank < reference.layout.world_size(); ++rank) {
    for (Observation& each : run.observations[rank]) {
      if (each.payload.empty()) continue;
      options.settings["payloads"].push_back(rank);
      options.attachments.push_back(std::move(each.payload));
    }
    for (const Group group :
         {Group::pp, Group::dp, Group::dp_shard, Group::fsdp, Group::sp, Group::ring,
          Group::ulysses, Group::tp, Group::ep, Group::etp, Group::stage}) {
      options.settings["groups"][std::string(name_of(group))].push_back(
          reference.mesh[group].members(rank));
    }
  }
  return options;
}

Recording replay_once(const ReferenceRun& reference, RecordOptions& options,
                      const nlohmann::json& method) {
  options.settings["replay"] = method;
  return record(reference.server, reference.script, options);
}

bool has_compared(const Recording& one) {
  return !observed(one.observations[0], "compared").empty() && !has_errors(one.diagnostics);
}

/// A wrong guess at how a shard was cut cannot make wrong gradients agree, so the guess that comes
/// closest is taken.
GradientComparison closest_comparison(const ReferenceRun& reference, RecordOptions& options,
                                      const Recording& ranks, const Recording& first) {
  const auto distance = [](const GradientComparison& each) {
    return std::tuple(!each.diagnostics.empty(), each.doubts.size(), each.mismatched.size(),
                      each.max_abs_diff);
  };
  const nlohmann::json method = options.settings["replay"];
  GradientComparison best = compare_gradients(ranks, first, reference.layout);
  for (nlohmann::json guess : observed(first.observations[0], "guesses").at(0)->at("guesses")) {
    if (best.diagnostics.empty()) break;
    guess.update(method);
    const Recording one = replay_once(reference, options, guess);
    if (!has_compared(one)) continue;
    GradientComparison other = compare_gradients(ranks, one, reference.layout);
    if (distance(other) < distance(best)) best = std::move(other);
  }
  return best;
}

Diagnostic failed_reference(const Script& script, const Recording& one) {
  const Diagnostic& cause = one.diagnostics.front();
  if (cause.rule == "input.limit") return cause;
  return {.rule = "input.reference",
          .message = fmt::format("the ranks ran, but `{}` did not run on one rank: {}",
                                 fmt::join(script.words, " "), cause.message),
          .help =
              "write each degree in braces, as in `--tp {tp}`, or give one rank's arguments "
              "with `--reference`; `--reference none` skips this run",
          .sites = cause.sites};
}

}  // namespace

ReferenceOutcome compare_with_reference(const ReferenceRun& reference, Recording& ranks) {
  RecordOptions options = reference_options(reference, ranks);
  std::vector<nlohmann::json> methods = replay_methods(ranks, reference.layout);
  std::vector<std::pair<nlohmann::json, Recording>> failures;
  std::string why;
  nlohmann::json fitting;  // By the count of batches, which the first whole step shows.
  for (auto next = methods.begin(); next != methods.end(); ++next) {
    Recording one = replay_once(reference, options, *next);
    if (has_compared(one)) return {closest_comparison(reference, options, ranks, one)};
    const auto told = observed(one.observations[0], "other_samples");
    if (has_errors(one.diagnostics)) {
      failures.emplace_back(*next, std::move(one));
    } else if (!told.empty() && why.empty()) {
      why = told[0]->at("why");
      fitting = *next;
      fitting["joined"] = told[0]->at("joined");
      if (fitting["joined"] > 0 && std::ranges::count(methods, fitting) == 0) {
        next = methods.insert(next + 1, fitting) - 1;
      }
    }
  }
  for (const auto& [method, failure] : failures) {
    if (method != fitting) continue;
    why = fmt::format(
        "given {} of the ranks' batches as one, {}; with `--reference`, let it accumulate them",
        method.at("joined").get<int64_t>(), failure.diagnostics[0].message);
  }
  if (!why.empty()) return {.why_none = why};
  if (failures.empty()) return {.why_none = "on one rank the script made no optimizer step"};
  std::fputs(failures[0].second.tracebacks.c_str(), stderr);
  return {.why_none = "the script did not run on one rank",
          .failure = failed_reference(reference.script, failures[0].second)};
}

}  // namespace meshwright
