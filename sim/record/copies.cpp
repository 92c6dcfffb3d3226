// Copies of a weight must start equal and stay so.

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "sim/record/posted_op.h"
#include "sim/record/script_rules.h"

namespace meshwright {
namespace {

/// Of the norm. Copies are computed alike, and so are mostly equal to the bit.
constexpr double kCopyTolerance = 1e-5;

using PiecesByName = std::map<std::string, const nlohmann::json*>;

struct StepOfRank {
  PiecesByName weights;
  PiecesByName gradients;
  PiecesByName buffers;
  CallSite site;
};
using StepsOfRank = std::map<int64_t, StepOfRank>;

StepsOfRank steps_of(const std::vector<Observation>& observations, Rank rank) {
  StepsOfRank steps;
  for (const nlohmann::json* update : observed(observations, "update")) {
    StepOfRank& step = steps[update->at("step")];
    for (const auto& piece : update->at("weights")) step.weights[piece.at("name")] = &piece;
    for (const auto& piece : update->at("gradients")) step.gradients[piece.at("name")] = &piece;
    for (const auto& piece : update->at("buffers")) step.buffers[piece.at("name")] = &piece;
    step.site = call_site(update->at("site"), rank);
  }
  return steps;
}

bool pieces_differ(const nlohmann::json& a, const nlohmann::json& b) {
  const auto& left = a.at("sketch");
  const auto& right = b.at("sketch");
  if (a.at("part") != b.at("part")) return false;
  if (left.is_null() || right.is_null()) return left != right;
  const double limit = kCopyTolerance * left[0].get<double>();
  for (size_t i = 0; i < left.size(); ++i) {
    if (std::abs(left[i].get<double>() - right[i].get<double>()) > limit) return true;
  }
  return false;
}

struct CopyOfWeight {
  Rank rank;
  std::string name;
};
using CopyPairs = std::vector<std::pair<CopyOfWeight, CopyOfWeight>>;

/// A stage may keep layers that it never runs, so across stages only trained weights are copies.
CopyPairs copies_by_part(const std::vector<StepsOfRank>& ranks, const Mesh& mesh,
                         const ModelParts& parts) {
  std::map<std::pair<std::string, int64_t>, CopyOfWeight> firsts;
  CopyPairs pairs;
  for (const auto& [holder, part] : parts) {
    const CopyOfWeight copy{holder.first, holder.second};
    std::vector<int64_t> stages{mesh[Group::pp].index_of(copy.rank)};
    if (ranks[copy.rank].begin()->second.gradients.contains(copy.name)) stages.push_back(-1);
    for (const int64_t stage : stages) {
      const CopyOfWeight& first = firsts.emplace(std::pair(part, stage), copy).first->second;
      if (first.rank != copy.rank) pairs.emplace_back(first, copy);
    }
  }
  return pairs;
}

/// Along an axis that may split weights, a weight is a copy if it is known to be whole, or if it
/// starts equal where the two ranks' others do not.
CopyPairs copies_by_axis(const std::vector<StepsOfRank>& ranks, const Layout& layout,
                         const Mesh& mesh, std::set<std::string>& undecided) {
  const bool has_experts = layout.ep > 1;
  const bool shards_weights = layout.zero == 3;
  std::vector<std::pair<Group, bool>> axes{{Group::tp, true}, {Group::cfg, false}};
  axes.emplace_back(Group::dp_sp, has_experts || shards_weights);
  if (has_experts && !shards_weights) axes.emplace_back(Group::expert_dp, false);
  if (!has_experts && shards_weights) axes.emplace_back(Group::fsdp_replicate, false);

  CopyPairs pairs;
  for (const auto& [group, may_split] : axes) {
    for (Rank rank = 0; rank < std::ssize(ranks); ++rank) {
      const Rank first = mesh[group].member(rank, 0);
      if (first == rank || ranks[rank].empty() || ranks[first].empty()) continue;
      const PiecesByName& theirs = ranks[first].begin()->second.weights;
      PiecesByName own = ranks[rank].begin()->second.weights;
      std::erase_if(own, [&](const auto& entry) {
        return !theirs.contains(entry.first) ||
               theirs.at(entry.first)->at("part") != entry.second->at("part");
      });
      const auto starts_apart = [&](const auto& entry) {
        return pieces_differ(*entry.second, *theirs.at(entry.first));
      };
      const bool any_starts_apart = std::ranges::any_of(own, starts_apart);
      for (const auto& entry : own) {
        const nlohmann::json& piece = *entry.second;
        const bool is_whole = (group == Group::tp && piece.at("is_whole")) ||
                              piece.at("mesh_size") == layout.ranks_per_stage();
        const bool is_seeded_alike =
            any_starts_apart && !starts_apart(entry) && !piece.at("is_constant");
        if (!may_split || is_whole || is_seeded_alike) {
          pairs.push_back({{first, entry.first}, {rank, entry.first}});
        } else {
          undecided.insert(entry.first);
        }
      }
    }
  }
  return pairs;
}

std::string axis_between(const Mesh& mesh, Rank a, Rank b) {
  for (const Group group : {Group::tp, Group::sp, Group::dp, Group::pp}) {
    if (mesh[group].member(a, 0) == mesh[group].member(b, 0)) {
      return fmt::format(", which are `{}` peers,", name_of(group));
    }
  }
  return "";
}

std::optional<Diagnostic> copies_apart(const std::vector<StepsOfRank>& ranks, const Mesh& mesh,
                                       const CopyPairs& pairs, int64_t step, bool of_gradients) {
  Diagnostic fault{.rule = "gradient.copies_differ"};
  std::vector<std::string> names;
  for (const auto& [a, b] : pairs) {
    const auto piece_of = [&](const CopyOfWeight& copy) -> const nlohmann::json* {
      const auto at = ranks[copy.rank].find(step);
      if (at == ranks[copy.rank].end()) return nullptr;
      const PiecesByName& pieces = of_gradients ? at->second.gradients : at->second.weights;
      return pieces.contains(copy.name) ? pieces.at(copy.name) : nullptr;
    };
    if (!piece_of(a) || !piece_of(b) || !pieces_differ(*piece_of(a), *piece_of(b))) continue;
    if (names.empty()) fault.ranks = {std::min(a.rank, b.rank), std::max(a.rank, b.rank)};
    if (std::ranges::count(names, a.name) == 0) names.push_back(a.name);
  }
  if (names.empty()) return std::nullopt;

  const std::string holders =
      fmt::format("ranks {} and {}{} hold copies of {}", fault.ranks[0], fault.ranks[1],
                  axis_between(mesh, fault.ranks[0], fault.ranks[1]), format_names(names));
  if (of_gradients) {
    fault.message = fmt::format("{}, but apply different gradients in step {}", holders, step + 1);
    fault.help = "sum or average those gradients over all the ranks that hold a copy";
  } else if (step == 0) {
    fault.message = fmt::format("{}, but start from different values", holders);
    fault.help = "seed those ranks alike before the model is built, or broadcast the weights";
  } else {
    fault.message = fmt::format("{}, which differ after step {}", holders, step);
    fault.help =
        "give each copy the same update: one learning rate, one state, and with a sharded "
        "optimizer a gather of the new weights";
  }
  for (const Rank rank : fault.ranks) add_site(fault.sites, ranks[rank].at(step).site);
  return fault;
}

/// Only a warning: a buffer may be meant to count each rank's own samples.
std::optional<Diagnostic> buffers_apart(const std::vector<StepsOfRank>& ranks,
                                        const Grouping& replicas) {
  for (Rank rank = 0; rank < std::ssize(ranks); ++rank) {
    const Rank first = replicas.member(rank, 0);
    for (const auto& [step, own] : ranks[rank]) {
      if (!ranks[first].contains(step)) continue;
      const PiecesByName& theirs = ranks[first].at(step).buffers;
      for (const auto& [name, piece] : own.buffers) {
        if (!theirs.contains(name)) continue;
        if (!pieces_differ(*piece, *theirs.at(name))) continue;
        return Diagnostic{
            .rule = "gradient.buffers_differ",
            .message =
                fmt::format("ranks {} and {} are replicas, but their buffer {} differs in step {}",
                            first, rank, format_names({name}), step + 1),
            .help =
                "reduce what updates it over the replicas, or register it with `persistent=False` "
                "if it is each rank's own",
            .severity = Severity::warning,
            .ranks = {first, rank}};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> check_copies(const Recording& run, const Layout& layout, const Mesh& mesh,
                                      const ModelParts& parts, Diagnostics& found) {
  std::vector<StepsOfRank> ranks;
  std::set<int64_t> steps;
  for (const auto& observations : run.observations) {
    ranks.push_back(steps_of(observations, std::ssize(ranks)));
    for (const auto& entry : ranks.back()) steps.insert(entry.first);
  }
  if (const auto fault = buffers_apart(ranks, mesh[layout.ep > 1 ? Group::expert_dp : Group::dp]))
    found.push_back(*fault);
  std::set<std::string> undecided;
  const CopyPairs pairs = parts.empty() ? copies_by_axis(ranks, layout, mesh, undecided)
                                        : copies_by_part(ranks, mesh, parts);
  for (const int64_t step : steps) {
    for (const bool of_gradients : {false, true}) {
      if (const auto fault = copies_apart(ranks, mesh, pairs, step, of_gradients)) {
        found.push_back(*fault);
        return {};
      }
    }
  }
  return {undecided.begin(), undecided.end()};
}

}  // namespace meshwright
