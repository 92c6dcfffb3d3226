#include "ui/gui/frame_log.h"

#include <nlohmann/json.hpp>

#include "planner/plan/write_plan.h"

namespace meshwright::gui {

std::string frame_record(Ui& ui, double cpu_seconds, bool at_rest) {
  using Json = nlohmann::ordered_json;
  Evaluation& shown = ui.session.shown();
  Json record{{"frame", ImGui::GetFrameCount()},
              {"frame_cpu_s", cpu_seconds},
              {"at_rest", at_rest},
              {"edited", ui.session.has_unsaved_edits()},
              {"candidates", ui.session.candidates().rows.size()},
              {"layout", nullptr},
              {"problems", Json::array()},
              {"notice", Json::array()},
              {"lit_ranks", ui.lit_ranks.size()},
              {"numeric", shown.numeric().verdict()},
              {"runs", ui.runs.size()},
              {"traced_ranks", ui.trace ? ui.trace->ranks.size() : 0},
              {"timeline_totals", ui.timeline_totals},
              {"status", ui.status}};
  if (shown.is_current()) {
    const report::Picture& picture = *shown.picture();
    record["layout"] = layout_keys(picture.layout);
    record["cost_cpu_s"] = shown.picture_cpu_seconds();
    if (picture.explanation) {
      record["step_time_s"] = picture.explanation->cost.time.step;
      record["reserved_bytes"] = picture.explanation->cost.memory.reserved;
    }
  }
  for (const Diagnostic& problem : shown.problems()) record["problems"].push_back(problem.rule);
  if (ui.notice) {
    for (const Diagnostic& fault : ui.notice->diagnostics) record["notice"].push_back(fault.rule);
  }
  for (const auto& [name, point] : ui.landmarks) record["widgets"][name] = {point.x, point.y};
  return record.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace meshwright::gui
