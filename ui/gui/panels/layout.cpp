#include <algorithm>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "ui/gui/form.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/state/edits.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

/// Any other list or share can be typed.
constexpr auto kRecomputeOffers =
    names("none", "selective", "per_op", "full", "[mlp]", "[norms, moe_activation]", "[moe]");
constexpr auto kShareOffers = names("1/4", "1/2", "3/4", "1");

void draw_order(Ui& ui, const Layout& layout) {
  const std::vector<Axis> axes = used_axes(layout);
  text(axes.size() > 1 ? "Outermost first. Drag to reorder." : "The mesh's axes", ui.theme().faint);
  explain_term("order");
  if (axes.empty()) ImGui::Dummy({1, ImGui::GetFrameHeight()});
  for (const Axis axis : axes) {
    const std::string label = fmt::format("{} {}", name_of(axis), layout.degrees[axis]);
    const view::Rgb color = view::color_of(static_cast<Group>(axis));
    if (axis != axes.front()) flow(button_width(label));
    ImGui::PushStyleColor(ImGuiCol_Text, packed(view::ink_on(color)));
    for (const ImGuiCol state : {ImGuiCol_Button, ImGuiCol_ButtonHovered, ImGuiCol_ButtonActive}) {
      ImGui::PushStyleColor(state, packed(color, state == ImGuiCol_Button ? 1 : 0.8F));
    }
    ImGui::Button(label.c_str());
    ImGui::PopStyleColor(4);
    landmark(ui, fmt::format("order.{}", name_of(axis)));
    if (ImGui::IsItemHovered()) ImGui::SetMouseCursor(ImGuiMouseCursor_Hand);
    if (ImGui::BeginDragDropSource()) {
      ImGui::SetDragDropPayload("axis", &axis, sizeof axis);
      text(label);
      ImGui::EndDragDropSource();
    } else if (ImGui::BeginDragDropTarget()) {
      if (const ImGuiPayload* dropped = ImGui::AcceptDragDropPayload("axis")) {
        ui.edit(move_axis(layout, *static_cast<const Axis*>(dropped->Data), axis));
      }
      ImGui::EndDragDropTarget();
    }
  }
}

/// A number between buttons that step through the divisors of `gpus`.
template <class ChangesFor>
void stepper(Ui& ui, const std::string& key, int64_t value, int64_t gpus, ChangesFor changes_for) {
  const auto step = [&](int sign) {
    const Evaluation& shown = ui.session.shown();
    const Changes changes =
        changes_for(shown.keys(), shown.layout(), next_degree(value, gpus, sign));
    if (!changes.empty()) ui.edit(changes);
  };
  ImGui::PushID(key.c_str());
  row_label(ui, key);
  const float side = ImGui::GetFrameHeight();
  if (ImGui::Button("−", {side, side})) step(-1);
  ImGui::SameLine(0, 1);
  ImGui::SetNextItemWidth(-side - 2);
  int64_t typed = value;
  ImGui::PushStyleColor(ImGuiCol_Text, packed(value > 1 ? ui.theme().text : ui.theme().faint));
  ImGui::InputScalar("##degree", ImGuiDataType_S64, &typed, nullptr, nullptr, nullptr, kFieldFlags);
  ImGui::PopStyleColor();
  follow_field(ui, key, typed != value && typed >= 1, [&](const Keys& keys, const Layout& layout) {
    return changes_for(keys, layout, std::min(typed, limits::kRanks));
  });
  landmark(ui, key);
  ImGui::SameLine(0, 1);
  if (ImGui::Button("+", {side, side})) step(1);
  landmark(ui, key + "+");
  ImGui::PopID();
}

void draw_degrees(Ui& ui, LayoutPanel& panel, const Plan& plan, const Layout& layout) {
  const int64_t gpus = plan.cluster ? plan.cluster->gpus : layout.world_size();
  for (const Axis axis : every<Axis>()) {
    const int64_t degree = layout.degrees[axis];
    if (axis == Axis::cfg && degree == 1 && !plan.workload.guidance) continue;
    const std::string key = fmt::format("layout.{}", name_of(axis));
    stepper(ui, key, degree, gpus, [&](const Keys& keys, const Layout& before, int64_t next) {
      if (next == before.degrees[axis]) return Changes{};
      return change_degree(keys, before, axis, next, panel.rebalances ? gpus : 0);
    });
  }
  if (plan.layout.ep.value_or(1) > 1 || (plan.model && plan.model->experts.count > 0)) {
    const int64_t ep = plan.layout.ep.value_or(1);
    stepper(ui, "layout.ep", ep, layout.ranks_per_stage(),
            [](const Keys&, const Layout&, int64_t next) {
              return Changes{{"layout.ep", fmt::to_string(next)}};
            });
    text_row(ui, "layout.etp", fmt::to_string(layout.etp));
  }
  ImGui::Checkbox("dp takes the rest", &panel.rebalances);
  explain_term("rebalance");
  const std::string count = fmt::format(
      "{} {}", layout.world_size() == gpus ? "uses" : format_count(layout.world_size()) + " of",
      format_count(gpus, "GPU"));
  flow(width_of(count));
  text_right(count, layout.world_size() == gpus ? ui.theme().faint : ui.theme().error);
}

void draw_options(Ui& ui, const Plan& plan, const Layout& layout) {
  const bool trains = plan.workload.trains();
  const PartialLayout& written = plan.layout;
  choice_row(ui, "layout.zero", fmt::to_string(layout.zero), names("0", "1", "2", "3"));
  text_row(ui, "layout.micro_batch_size", fmt::to_string(layout.micro_batch_size));
  if (layout.pp() > 1 || written.virtual_stages.value_or(1) > 1) {
    choice_row(ui, "layout.schedule", name_of(layout.schedule),
               std::span(kNames<Schedule>).first(kCount<Schedule> - 1));
    text_row(ui, "layout.virtual_stages", fmt::to_string(layout.virtual_stages));
  }
  if (trains || written.recompute.value_or(Recompute::none) != Recompute::none) {
    text_row(ui, "layout.recompute", "none", kRecomputeOffers);
  }
  if (layout.recompute != Recompute::none || written.recompute_layers) {
    text_row(ui, "layout.recompute_layers", "1", kShareOffers);
  }
  choice_row(ui, "layout.offload", name_of(layout.offload), kNames<Offload>);
  if (trains || written.offload_optimizer.value_or(false)) {
    switch_row(ui, "layout.offload_optimizer", false);
  }
  if (layout.tp() > 1) switch_row(ui, "layout.tp_sequence_parallel", layout.tp_sequence_parallel);
  if (layout.sp() > 1) choice_row(ui, "layout.sp_mode", name_of(layout.sp_mode), kNames<SpMode>);
  text_row(ui, "layout.hsdp", "off");
}

}  // namespace

void draw_layout(Ui& ui, LayoutPanel& panel) {
  const Evaluation& shown = ui.session.shown();
  ImGui::BeginDisabled(ui.session.awaits_search());
  draw_order(ui, shown.layout());
  heading(ui, "Degrees");
  draw_degrees(ui, panel, shown.last_sound_plan(), shown.layout());
  heading(ui, "Options");
  draw_options(ui, shown.last_sound_plan(), shown.layout());
  ImGui::EndDisabled();
}

}  // namespace meshwright::gui
