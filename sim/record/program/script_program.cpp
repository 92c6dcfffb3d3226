#include "sim/record/program/script_program.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "sim/record/recording.h"

namespace meshwright {
namespace {

/// Each is a process with PyTorch in it.
constexpr int64_t kMostRecordedStages = 128;

SourceLine source_line_of(const nlohmann::json& site) { return {site.at(0), site.at(1)}; }

RecordOptions options_for(const Plan& plan, const Mesh& mesh) {
  const Grouping& pipeline = mesh[Group::pp];
  if (pipeline.size() > kMostRecordedStages) {
    throw Failure(Diagnostic{.rule = "input.limit",
                             .key = "layout.pp",
                             .message = fmt::format("a script of {} is too many processes to run",
                                                    format_count(pipeline.size(), "stage")),
                             .help = fmt::format("use at most {}", kMostRecordedStages)});
  }
  RecordOptions options{.recorder = "explain",
                        .world_size = mesh.world_size(),
                        .ranks_per_node = plan.cluster.value().gpus_per_node,
                        .ranks = pipeline.members(0)};
  std::vector<Rank> stands_for(mesh.world_size());
  for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
    stands_for[rank] = options.ranks[pipeline.index_of(rank)];
  }
  std::ranges::sort(options.ranks);
  options.settings = {{"running_rank_of", stands_for}, {"most_events", limits::kProgramValues}};
  return options;
}

/// A rank that refuses stops, and leaves the others waiting. So refusals come before their
/// findings.
void throw_if_refused(const Recording& recording, const std::vector<Rank>& ranks) {
  for (size_t index = 0; index < recording.observations.size(); ++index) {
    for (const Observation& observation : recording.observations[index]) {
      if (!observation.head.contains("refusal")) continue;
      const nlohmann::json& refusal = observation.head["refusal"];
      Diagnostic fault{
          .rule = refusal.at("rule"), .message = refusal.at("message"), .help = refusal.at("help")};
      if (const auto [file, line] = source_line_of(refusal.at("site")); !file.empty()) {
        fault.sites = {{file, line, {ranks[index]}}};
      }
      throw Failure(fault);
    }
  }
}

const nlohmann::json& step_in(const std::vector<Observation>& observations, Rank rank) {
  for (const Observation& observation : observations) {
    if (observation.head.contains("step")) return observation.head["step"];
  }
  throw Failure(Diagnostic{
      .rule = "input.no_step",
      .message = fmt::format("rank {} ended before its second optimizer step did", rank),
      .help = "let the script take two steps of a `torch.optim.Optimizer`: the first makes the "
              "optimizer's state, and the second is costed"});
}

std::vector<Origin> origins_in(const nlohmann::json& step) {
  const nlohmann::json& sites = step.at("sites");
  std::vector<Origin> origins;
  for (const nlohmann::json& buffer : step.at("buffers")) {
    origins.push_back({source_line_of(sites.at(buffer.at("user").get<size_t>())),
                       source_line_of(sites.at(buffer.at("library").get<size_t>()))});
  }
  return origins;
}

/// A DTensor has its whole size, and Megatron marks its shards. A plain tensor beside those is a
/// replica. With neither, it may be a replica or a shard along any axis that splits the model.
std::optional<int64_t> parameters_in(const nlohmann::json& counts, const Layout& layout,
                                     const std::vector<Rank>& tp_peers) {
  const int64_t tp = layout.degrees[Axis::tp];
  const auto in_meshes = counts.at("mesh_ranks").get<std::set<Rank>>();
  const auto is_in_a_mesh = [&](Rank peer) { return in_meshes.contains(peer); };
  const int64_t marked = counts.at("tp_shards");
  const int64_t experts = counts.at("expert_shards");
  const bool knows_tp = tp == 1 || marked > 0 || std::ranges::all_of(tp_peers, is_in_a_mesh);
  const bool knows_ep = layout.ep == 1 || experts > 0 || counts.at("has_expert_mesh");
  if (!knows_tp || !knows_ep) return std::nullopt;
  return counts.at("whole").get<int64_t>() + marked * tp + experts * layout.ep * layout.etp;
}

}  // namespace

ScriptProgram script_program(const Plan& plan, const Layout& layout, const Script& script) {
  const bool names_dp = plan.layout.dp && !plan.layout.degrees[Axis::dp_shard] &&
                        !plan.layout.degrees[Axis::dp_replicate];
  ScriptGroups groups(layout, names_dp);
  const RecordOptions options = options_for(plan, groups.mesh());
  const Recording recording = record(with_layout(script, layout), options);
  throw_if_refused(recording, options.ranks);
  throw_if_errors(recording.diagnostics);

  ScriptProgram made{.program = {groups.mesh(), Group::pp}, .parameters = 0};
  for (const Rank rank : groups.mesh()[Group::pp].members(0)) {
    const auto index = std::ranges::find(options.ranks, rank) - options.ranks.begin();
    const nlohmann::json& step = step_in(recording.observations.at(index), rank);
    const int64_t stage = std::ssize(made.roles);
    auto [block, passes] = recorded_step(step, rank, groups);
    made.program.roles.push_back(flat_role({stage}, std::move(block)));
    made.roles.push_back({std::move(passes), origins_in(step)});

    const auto own =
        parameters_in(step.at("parameters"), layout, groups.mesh()[Group::tp].members(rank));
    made.parameters =
        own && made.parameters ? std::optional(*made.parameters + *own) : std::nullopt;
    // A sequence may be split before its lookup or after it.
    if (const int64_t tokens = step.at("tokens"); stage == 0 && tokens > 0 && layout.sp() == 1) {
      made.tokens = tokens * layout.dp();
    }
    made.model_flops += step.at("model_flops").get<double>();
    for (const std::string name : step.at("stand_ins")) made.stand_ins.insert(name);
  }
  made.program.mesh = groups.mesh();
  made.warnings = recording.diagnostics;
  made.warnings.insert(made.warnings.end(), groups.warnings().begin(), groups.warnings().end());
  return made;
}

}  // namespace meshwright
