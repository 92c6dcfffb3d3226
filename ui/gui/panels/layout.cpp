#include <algorithm>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/job/layout_table.h"
#include "ui/gui/form.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/state/edits.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

/// Any other share can be typed.
constexpr auto kShareOffers = names("1/4", "1/2", "3/4", "1");
constexpr auto kDigits = names("0", "1", "2", "3");

void draw_order(Ui& ui, const Layout& layout) {
  const std::vector<Axis> axes = used_axes(layout);
  text(axes.size() > 1 ? "Outermost first. Drag to reorder." : "The mesh's axes", ui.theme().faint);
  explain_term("order");
  if (axes.empty()) ImGui::Dummy({1, ImGui::GetFrameHeight()});
  for (const Axis axis : axes) {
    const std::string label = fmt::format("{} {}", name_of(axis), layout.degrees[axis]);
    const report::Rgb color = report::color_of(static_cast<Group>(axis));
    if (axis != axes.front()) flow(button_width(label));
    ImGui::PushStyleColor(ImGuiCol_Text, packed(report::ink_on(color)));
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
  if (plan.layout.ep.value_or(1) > 1 || (plan.model && plan.model->backbone().experts.count > 0)) {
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

template <class T>
void option_row(Ui& ui, const std::string& key, const KeyTraits& traits, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    switch_row(ui, key, value);
  } else if constexpr (std::is_same_v<T, Recompute>) {
    list_row(ui, key, kWrittenNames<Recompute>, kNames<RecomputeModule>);
  } else if constexpr (std::is_enum_v<T>) {
    choice_row(ui, key, name_of(value), kWrittenNames<T>);
  } else if constexpr (std::is_same_v<T, LayerShare>) {
    text_row(ui, key, "1", kShareOffers);
  } else if constexpr (std::is_same_v<T, OffloadShare>) {
    text_row(ui, key, "off", kShareOffers);
  } else if constexpr (!std::is_same_v<T, int64_t>) {
    text_row(ui, key, "");
  } else if (traits.most < std::ssize(kDigits)) {
    choice_row(ui, key, fmt::to_string(value),
               std::span(kDigits).subspan(traits.least, traits.most - traits.least + 1));
  } else {
    text_row(ui, key, fmt::to_string(value));
  }
}

/// A key that does not apply stays in view while it differs from its default. The experts' keys are
/// among the degrees.
void draw_options(Ui& ui, const Plan& plan, const Layout& layout) {
  static const Layout usual;
  for_each_layout_key([&](const auto& key) {
    const auto& written = plan.layout.*key.written;
    if (key.traits.is_derived || key.traits.applies == Applies::experts) return;
    const bool is_of_use = key.traits.applies == Applies::costed_parts
                               ? plan.model && plan.model->has_costed_parts()
                               : applies(key.traits, layout, plan.workload.trains(), false);
    if (is_of_use || (written && *written != usual.*key.value)) {
      option_row(ui, fmt::format("layout.{}", key.name), key.traits, layout.*key.value);
    }
  });
  if (!plan.workload.trains() || layout.hsdp) text_row(ui, "layout.hsdp", "off");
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
