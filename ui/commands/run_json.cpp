#include <algorithm>

#include "planner/plan/write_plan.h"
#include "ui/commands/commands.h"
#include "ui/commands/run_report.h"

namespace meshwright::cli {
namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json time_json(const TimeShares& time) {
  return {
      {"compute_s", time.compute}, {"collective_s", time.collective}, {"waiting_s", time.waiting}};
}

/// A rank that did not finish has reported no memory.
Json memory_json(double bytes) { return bytes > 0 ? whole(bytes) : Json(); }

Json pace_json(const Job& job, const std::optional<Cluster>& cluster, double step_time) {
  const Pace pace = pace_of(job, cluster, step_time);
  return {{"step_time_s", step_time},
          {"tokens_per_s", pace.tokens_per_second},
          {"mfu", or_null(pace.mfu)}};
}

Json measured_json(const LayoutRun& run, const std::optional<Cluster>& cluster) {
  if (!run.measured) return {{"step_time_s", nullptr}};
  const Measurement& measured = *run.measured;
  Json json = steps_json(measured, &run.job, cluster);
  json.update(Json{{"time", time_json(measured.busiest.time)},
                   {"losses", measured.losses},
                   {"compiles", measured.compiles},
                   {"lagging", nullptr}});
  json["time"]["rank"] = measured.busiest.rank;
  if (const auto& laggard = measured.laggard) {
    json["lagging"] = {{"rank", laggard->rank}, {"excess", laggard->excess}};
  }
  for (const MeasuredRank& rank : measured.ranks) {
    Json row{{"rank", rank.rank}, {"memory_bytes", memory_json(rank.allocated)}};
    row.update(time_json(rank.time));
    json["ranks"].push_back(row);
  }
  return json;
}

Json solo_json(Rank rank, bool has_cluster) {
  return {{"rank", rank},
          {"measured", {"compute", "memory"}},
          {"modelled", has_cluster ? Json{"collective", "waiting"} : Json::array()}};
}

Json layout_json(const Plan& plan, const RunOptions& options, const LayoutRun& run) {
  const RankResult& setup = run.setup;
  const std::string device = setup.device.substr(0, setup.device.find(':'));
  Json json{{"layout", layout_keys(run.layout, plan.layout)},
            {"world_size", run.layout.world_size()},
            {"runtime", runtime_keys(run.job.runtime)},
            {"twin", options.twin},
            {"solo", options.solo ? solo_json(*options.solo, plan.cluster.has_value()) : Json()},
            {"backend", backend_for(device)},
            {"device", device},
            {"device_name", setup.device_name},
            {"threads", setup.threads},
            {"warmup", {{"groups", setup.warmed_groups}, {"device", device}}}};
  json.update(measured_json(run, plan.cluster));
  json["predicted"] = predicted_json(run.predicted, run.job, plan.cluster);
  json["parity"] = parity_json(run.parity ? &*run.parity : nullptr, run.verify_seconds);
  return json;
}

}  // namespace

Json steps_json(const Measurement& measured, const Job* job,
                const std::optional<Cluster>& cluster) {
  Json json =
      job != nullptr
          ? pace_json(*job, cluster, measured.step_time)
          : Json{{"step_time_s", measured.step_time}, {"tokens_per_s", nullptr}, {"mfu", nullptr}};
  json.update(Json{{"step_times_s", measured.step_times},
                   {"step_time_min_s", std::ranges::min(measured.step_times)},
                   {"step_time_max_s", std::ranges::max(measured.step_times)},
                   {"memory_bytes", memory_json(measured.fullest.allocated)},
                   {"reserved_bytes", memory_json(measured.fullest.reserved)}});
  return json;
}

Json predicted_json(const Prediction& predicted, const Job& job,
                    const std::optional<Cluster>& cluster) {
  Json json{{"memory_bytes", whole(predicted.memory.allocated)},
            {"reserved_bytes", whole(predicted.memory.reserved)}};
  if (predicted.step_time) {
    json.update(pace_json(job, cluster, *predicted.step_time));
    json["time"] = time_json(predicted.time);
  }
  return json;
}

Json run_json(const Plan& plan, const RunOptions& options, const RunReport& report) {
  const LayoutRun& best = report.runs.front();
  Json json{{"format", "meshwright-run"}, {"version", 1}};
  json.update(layout_json(plan, options, best));
  json["plan"] = complete_plan_text(plan, best.layout);
  if (!options.top) return json;
  for (const LayoutRun& run : report.runs) {
    Json each{{"ok", run.diagnostics.empty()}};
    each.update(layout_json(plan, options, run));
    each["diagnostics"] = diagnostics_json(run.diagnostics);
    json["runs"].push_back(each);
  }
  return json;
}

}  // namespace meshwright::cli
