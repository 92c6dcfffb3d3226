#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ui/gui/ui.h"
#include "ui/report/coloring.h"
#include "ui/report/floor_plan.h"
#include "ui/report/lane_search.h"

// One function, and one file, for each panel. It draws into the current window.
namespace meshwright::gui {

void draw_menu(Ui& ui);
void draw_dialogs(Ui& ui);
/// The inside of the dialog for `Ui::file_request`. Returns whether it is done.
bool draw_file_dialog(Ui& ui);
void draw_headline(Ui& ui);
void draw_job(Ui& ui);
void draw_wiring(Ui& ui);
void draw_source(Ui& ui);
void draw_compare(Ui& ui);
void draw_scaling(Ui& ui);

/// One of the two trees of Costs.
struct TreePanel {
  report::CostNode report::CostTrees::* tree;
  Dimension dimension;
  report::CostPath top;  ///< The node that fills the view.
  std::optional<report::CostPath> selected;
};
struct CostsPanel {
  TreePanel time{&report::CostTrees::time, Dimension::seconds};
  TreePanel memory{&report::CostTrees::memory, Dimension::bytes};
};
void draw_costs(Ui& ui, CostsPanel& panel);
/// The changes that would shrink the selected node. Returns whether one was taken.
bool draw_remedies(Ui& ui, const TreePanel& panel);

struct LayoutPanel {
  bool rebalances = true;
};
void draw_layout(Ui& ui, LayoutPanel& panel);

struct ProblemsPanel {
  std::string held;      ///< The message of the problem that was clicked, whose ranks stay lit.
  int64_t document = 0;  ///< The last one whose first problem was held unasked.
};
void draw_problems(Ui& ui, ProblemsPanel& panel);

struct CandidatesPanel {
  std::string filter;
  Column column = Column::place;
  bool descending = false;
};
void draw_candidates(Ui& ui, CandidatesPanel& panel);
/// Returns the place of the candidate that was clicked.
std::optional<size_t> draw_front(Ui& ui, const std::vector<size_t>& places);

struct MeshPanel {
  std::optional<report::Coloring> chosen;
  float zoom = 1;  ///< 1: all of it fits.
  ImVec2 center;   ///< On the floor.
  std::optional<Rank> held;

  // Prepared when the picture, the colouring or the panel's shape changes.
  std::shared_ptr<const report::Picture> picture;
  std::vector<report::Coloring> colorings;
  EnumTable<Group, Medium> reach;
  report::Coloring coloring;
  report::Paint paint;
  float aspect = 0;
  report::FloorPlan floor;
};
void draw_mesh(Ui& ui, MeshPanel& panel);
/// Returns the rank whose peers are lit.
std::optional<Rank> draw_floor(Ui& ui, MeshPanel& panel, ImVec2 size);

struct FoundOps {
  std::vector<report::Lane> lanes;  ///< Empty without a search.
  report::LaneTotals totals;
};
struct TimelinePanel {
  double from = 0;
  double to = 1;
  std::optional<int64_t> chosen_stage;
  std::string search;
  std::optional<std::pair<double, double>> selection;  ///< From where the drag began.

  // Prepared when the step or the stage changes.
  std::shared_ptr<const StepLanes> lanes;
  int64_t stage = -1;
  std::vector<report::Lane> streams;
  std::vector<report::Slice> legend;
  std::vector<report::Slice> stream_legend;
  double most_memory = 0;
  std::optional<std::string> searched;
  double trace_seconds = 0;  ///< Of the measured trace that was last drawn.
  std::optional<std::pair<double, double>> added_up;
  FoundOps predicted;
  FoundOps measured;
};
void draw_timeline(Ui& ui, TimelinePanel& panel);
/// The rank of the stage that is shown, or else the first, with its lanes.
const std::pair<const Rank, std::vector<report::Lane>>& measured_rank(const SavedTrace& trace,
                                                                      const TimelinePanel& panel);
/// The search, and the totals of what it finds or of the selection.
void draw_timeline_tools(Ui& ui, TimelinePanel& panel);

struct Workspace {
  LayoutPanel layout;
  ProblemsPanel problems;
  CandidatesPanel candidates;
  MeshPanel mesh;
  CostsPanel costs;
  TimelinePanel timeline;
  float side_width = 21;         ///< In em.
  float problems_share = 0.28F;  ///< Of the height, as is the next.
  float candidates_share = 0.31F;
};
/// The whole window.
void draw_workspace(Ui& ui, Workspace& workspace);

}  // namespace meshwright::gui
