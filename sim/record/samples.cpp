// Peers must work on the same samples and noise, and data ranks on different ones.

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "sim/record/posted_op.h"
#include "sim/record/script_rules.h"

namespace meshwright {
namespace {

using ObservedHeads = std::vector<const nlohmann::json*>;

struct ReadsOfRank {
  Rank rank = 0;
  ObservedHeads inputs;
  ObservedHeads
      batches;  ///< Only of loaders that feed training: all ranks may evaluate on one set.
  std::map<std::string, ObservedHeads> draws;  ///< By line, once an optimizer exists.
};

ReadsOfRank reads_of(const std::vector<Observation>& observations, Rank rank) {
  ReadsOfRank reads{rank, observed(observations, "inputs")};
  std::set<int64_t> loaders;
  for (const nlohmann::json* inputs : reads.inputs) {
    for (const int64_t loader : inputs->at("loaders")) loaders.insert(loader);
  }
  for (const nlohmann::json* batch : observed(observations, "batch")) {
    if (loaders.contains(batch->at("loader")) && !batch->at("is_end"))
      reads.batches.push_back(batch);
  }
  for (const nlohmann::json* draw : observed(observations, "draw")) {
    if (draw->at("is_training")) reads.draws[draw->at("line")].push_back(draw);
  }
  return reads;
}

/// The first place at which both have an event, and these differ in `key`.
std::optional<size_t> first_difference(const ObservedHeads& a, const ObservedHeads& b,
                                       const char* key) {
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if (a[i]->at(key) != b[i]->at(key)) return i;
  }
  return std::nullopt;
}

bool are_alike(const ObservedHeads& a, const ObservedHeads& b, const char* key) {
  return !a.empty() && !b.empty() && !first_difference(a, b, key);
}

bool has_indices(const ReadsOfRank& reads) {
  return !reads.batches.empty() && reads.batches[0]->at("indices") != "";
}

struct RankPair {
  const ReadsOfRank& a;
  const ReadsOfRank& b;
  Group group;

  [[nodiscard]] Diagnostic fault(std::string rule, std::string_view what, std::string help,
                                 const nlohmann::json& of_a, const nlohmann::json& of_b,
                                 Severity severity = Severity::error) const {
    const std::string relation = group == Group::dp
                                     ? "are different data ranks"
                                     : fmt::format("share their `{}` group", name_of(group));
    Diagnostic found{
        .rule = std::move(rule),
        .message = fmt::format("ranks {} and {} {}, but {}", a.rank, b.rank, relation, what),
        .help = std::move(help),
        .severity = severity,
        .ranks = {a.rank, b.rank}};
    add_site(found.sites, call_site(of_a.at("site"), a.rank));
    add_site(found.sites, call_site(of_b.at("site"), b.rank));
    return found;
  }
};

std::optional<Diagnostic> peers_differ(const RankPair& pair, bool is_first_stage,
                                       ParityOutcome parity) {
  const auto& [a, b, group] = pair;
  if (parity == ParityOutcome::agrees) return std::nullopt;
  const auto inputs = first_difference(a.inputs, b.inputs, "digest");
  // Equal inputs show that a broadcast has made up for it.
  if (group != Group::pp && is_first_stage && !inputs) return std::nullopt;

  const bool by_index = has_indices(a) && has_indices(b);
  // A loader may give `sp` peers their own tokens of a sample, and stages their own fields.
  if (by_index || group == Group::tp) {
    if (const auto at = first_difference(a.batches, b.batches, by_index ? "indices" : "digest")) {
      return pair.fault("data.peers_differ",
                        fmt::format("read different samples in batch {}", *at + 1),
                        "give the sampler the data-parallel rank and size, and one seed",
                        *a.batches[*at], *b.batches[*at]);
    }
  }
  if (group == Group::pp || !is_first_stage) return std::nullopt;
  for (const auto& [line, draws] : a.draws) {
    if (!b.draws.contains(line)) continue;
    const auto at = first_difference(draws, b.draws.at(line), "digest");
    // Each `sp` peer may draw the noise of its own tokens, but not its own timesteps.
    if (at && (group == Group::tp || draws[*at]->at("dimensions") <= 1 ||
               parity == ParityOutcome::differs)) {
      return pair.fault("seed.noise_differs", "draw different random numbers for one sample",
                        "seed that generator with the data-parallel rank, or broadcast the draw",
                        *draws[*at], *b.draws.at(line)[*at]);
    }
  }
  // Peers that read one batch may each give the model their own tokens of it.
  const bool was_split = !a.batches.empty() && are_alike(a.batches, b.batches, "digest");
  if (group == Group::tp && inputs && !was_split) {
    return pair.fault("data.peers_differ", "give the model different inputs",
                      "seed the data and its augmentation with the data-parallel rank",
                      *a.inputs[*inputs], *b.inputs[*inputs]);
  }
  return std::nullopt;
}

std::optional<Diagnostic> data_ranks_repeat(const RankPair& pair) {
  const auto& [a, b, group] = pair;
  const char* help =
      "give each data rank its own shard: a `DistributedSampler` with the "
      "data-parallel rank and size, or a stream or a seed that depends on that rank";
  // Ranks may all read the global batch, if each then takes its own slice.
  const bool feeds_whole_batch = !a.batches.empty() && !a.inputs.empty() &&
                                 a.inputs[0]->at("rows") == a.batches[0]->at("rows");
  const bool same_inputs = are_alike(a.inputs, b.inputs, "digest");
  if (are_alike(a.batches, b.batches, "digest") && (same_inputs || feeds_whole_batch)) {
    return pair.fault("data.shared_shard", "read the same samples", help, *a.batches[0],
                      *b.batches[0]);
  }
  if (same_inputs && (a.batches.empty() || b.batches.empty()) && a.inputs[0]->at("rows") > 0) {
    return pair.fault("data.shared_shard", "give the model the same inputs", help, *a.inputs[0],
                      *b.inputs[0]);
  }
  for (size_t i = 0; i < std::min(a.batches.size(), b.batches.size()); ++i) {
    const auto& own = a.batches[i]->at("sampler");
    const auto& other = b.batches[i]->at("sampler");
    if (own.is_null() || other.is_null() || own.at("shards") == 1 ||
        own.at("seed") == other.at("seed"))
      continue;
    return pair.fault("data.shuffle", "shuffle with different seeds, so their shards overlap",
                      "give every rank's `DistributedSampler` one seed, and one epoch",
                      *a.batches[i], *b.batches[i]);
  }
  for (const auto& [line, draws] : a.draws) {
    // A few numbers may be equal by chance, or on purpose, such as the choice of a bucket.
    // A line that draws only once makes the data set.
    constexpr int64_t kTelling = 16;
    if (draws.size() > 1 && draws[0]->at("count") >= kTelling && b.draws.contains(line) &&
        are_alike(draws, b.draws.at(line), "digest")) {
      return pair.fault("seed.noise_repeats", "draw the same random numbers",
                        "add the data-parallel rank to that generator's seed", *draws[0],
                        *b.draws.at(line)[0], Severity::warning);
    }
  }
  return std::nullopt;
}

std::optional<Diagnostic> unread_shards(const ReadsOfRank& reads, int64_t data_ranks) {
  if (reads.batches.empty() || reads.batches[0]->at("sampler").is_null()) return std::nullopt;
  const int64_t shards = reads.batches[0]->at("sampler").at("shards");
  if (shards <= data_ranks) return std::nullopt;
  Diagnostic fault{.rule = "data.world",
                   .message = fmt::format("the sampler makes {} shards, and the layout has `dp` {}",
                                          shards, data_ranks),
                   .help = "give the sampler the data-parallel size, or correct the plan's layout",
                   .ranks = {reads.rank}};
  add_site(fault.sites, call_site(reads.batches[0]->at("site"), reads.rank));
  return fault;
}

}  // namespace

void check_samples(const Recording& run, const Mesh& mesh, ParityOutcome parity,
                   Diagnostics& found) {
  std::vector<ReadsOfRank> ranks;
  ranks.reserve(run.observations.size());
  for (const auto& observations : run.observations)
    ranks.push_back(reads_of(observations, std::ssize(ranks)));

  Diagnostics faults;
  const auto add = [&](const std::optional<Diagnostic>& fault) {
    if (fault && std::ranges::count(faults, fault->rule, &Diagnostic::rule) == 0)
      faults.push_back(*fault);
  };
  for (const ReadsOfRank& own : ranks) {
    const bool is_first_stage = mesh[Group::pp].index_of(own.rank) == 0;
    for (const Group group : {Group::tp, Group::sp, Group::pp}) {
      const Rank first = mesh[group].member(own.rank, 0);
      if (first != own.rank) add(peers_differ({ranks[first], own, group}, is_first_stage, parity));
    }
    for (const Rank other : mesh[Group::dp].members(own.rank)) {
      if (is_first_stage && other < own.rank)
        add(data_ranks_repeat({ranks[other], own, Group::dp}));
    }
  }
  // Samplers that are told of every rank are harmless where one peer broadcasts its batch, but
  // then the other peers' shards are never read.
  if (!has_errors(faults)) add(unread_shards(ranks[0], mesh[Group::dp].size()));
  found.insert(found.end(), faults.begin(), faults.end());
}

}  // namespace meshwright
