// The canvas of the mesh panel. It shows more as it is zoomed: a GPU is first a pixel, then a
// square with its rank, then a card with its coordinates.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <imgui_internal.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

using report::Box;

constexpr float kLargestGpu = 11;  ///< In em.
constexpr size_t kMostLinks = 2048;
constexpr size_t kMostFramed = 256;

/// From the floor to the screen.
struct Camera {
  const report::FloorPlan& floor;
  /// From afar a gap is less than a pixel, and would show beside some GPUs and not others.
  bool is_distant;
  ImRect screen;
  ImVec2 origin;
  float scale;  ///< Pixels from one GPU to the next.

  /// On whole pixels, so that thin gaps do not shimmer.
  [[nodiscard]] ImRect operator()(const Box& box) const {
    const ImVec2 low = origin + ImVec2(box.x, box.y) * scale;
    return {ImFloor(low), ImFloor(low + ImVec2(box.width, box.height) * scale)};
  }
  [[nodiscard]] std::span<const Box> gpus() const { return is_distant ? floor.tiles : floor.gpus; }
  [[nodiscard]] ImRect gpu(Rank rank) const {
    const Box& box = gpus()[rank];
    const ImRect pitch = (*this)(is_distant ? box : Box{box.x, box.y, 1, 1});
    const float gap = is_distant ? 0 : std::max(1.0F, std::round(scale * (1 - box.width)));
    return {pitch.Min, ImMax(pitch.Max - ImVec2(gap, gap), pitch.Min + ImVec2(1, 1))};
  }
};

/// Follows the pointer over the last item.
Camera steer(MeshPanel& panel) {
  const ImRect screen{ImGui::GetItemRectMin(), ImGui::GetItemRectMax()};
  const ImVec2 whole{panel.floor.whole.width, panel.floor.whole.height};
  const ImVec2 room = screen.GetSize() - ImVec2(4, 4);
  const float fitting = std::min({room.x / whole.x, room.y / whole.y, em(kLargestGpu)});
  const ImGuiIO& io = ImGui::GetIO();
  if (ImGui::IsItemHovered() && io.MouseWheel != 0) {
    // The point under the pointer stays there.
    const ImVec2 offset = (io.MousePos - screen.GetCenter()) / fitting;
    panel.center += offset / panel.zoom;
    panel.zoom =
        std::clamp(panel.zoom * std::pow(1.3F, io.MouseWheel), 1.0F, em(kLargestGpu) / fitting);
    panel.center -= offset / panel.zoom;
  }
  if (ImGui::IsItemHovered() && ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left)) panel.zoom = 1;
  const float scale = fitting * panel.zoom;
  if (ImGui::IsItemActive()) panel.center -= io.MouseDelta / scale;
  const ImVec2 slack = ImMax(ImVec2(), (whole - room / scale) / 2);
  panel.center = ImClamp(panel.center, whole / 2 - slack, whole / 2 + slack);
  return {panel.floor, scale < em(0.55F), screen, screen.GetCenter() - panel.center * scale, scale};
}

void draw_hardware(const Theme& theme, const Camera& camera) {
  const report::FloorPlan& floor = camera.floor;
  ImDrawList& list = *ImGui::GetWindowDrawList();
  const ScopedFont font(nullptr, kSmallText);
  const auto label = [&](const ImRect& rect, float strip, float indent, const std::string& words) {
    if (strip < em(0.95F) || rect.GetWidth() < width_of(words) + indent) return;
    list.AddText(rect.Min + ImVec2(indent, (strip - em(1)) / 2), packed(theme.faint),
                 words.c_str());
  };
  for (size_t bay = 0; bay < floor.bays.size(); ++bay) {
    const ImRect rect = camera(floor.bays[bay]);
    if (!camera.screen.Overlaps(rect)) continue;
    if (!camera.is_distant || rect.GetHeight() > em(4)) {
      list.AddRect(rect.Min, rect.Max, packed(theme.faint, 0.6F),
                   std::min(em(0.4F), camera.scale / 3));
    }
    label(rect, (floor.nodes.front().y - floor.bays.front().y) * camera.scale, 0.3F * camera.scale,
          fmt::format("{} {}", floor.bay_name, bay));
  }
  if (camera.is_distant) return;
  for (size_t node = 0; node < floor.nodes.size(); ++node) {
    const ImRect rect = camera(floor.nodes[node]);
    if (!camera.screen.Overlaps(rect)) continue;
    list.AddRectFilled(rect.Min, rect.Max, packed(theme.control), camera.scale > 16 ? em(0.3F) : 0);
    label(rect, report::kNodeHeader * camera.scale, 0.14F * camera.scale,
          fmt::format("node {}", node));
  }
}

void label_gpu(const Ui& ui, const report::Picture& picture, Rank rank, const ImRect& rect,
               ImU32 ink) {
  ImDrawList& list = *ImGui::GetWindowDrawList();
  if (rect.GetWidth() > em(7.4F)) {
    list.AddText(ui.fonts.bold, em(1), rect.Min + ImVec2(em(0.45F), em(0.35F)), ink,
                 fmt::format("rank {}", rank).c_str());
    ImVec2 at = rect.Min + ImVec2(em(0.45F), em(1.6F));
    const ScopedFont font(nullptr, kSmallText);
    const ImVec4 clip = rect.ToVec4();
    const auto facts = report::facts_of(picture, rank);
    for (const auto& [name, value] : std::span(facts).subspan(1)) {
      if (at.y + em(1.1F) > rect.Max.y) break;
      list.AddText(nullptr, 0, at, ink, fmt::format("{} {}", name, value).c_str(), nullptr, 0,
                   &clip);
      at.y += em(1);
    }
    return;
  }
  const ScopedFont font(nullptr, rect.GetWidth() > em(2.6F) ? kBodyText : kSmallText - 2);
  // All ranks are numbered, or none.
  if (rect.GetWidth() < width_of(fmt::to_string(picture.mesh.world_size() - 1)) + 2) return;
  const std::string number = fmt::to_string(rank);
  list.AddText(rect.GetCenter() - ImVec2(width_of(number), em(1)) / 2, ink, number.c_str());
}

/// The colour of each rank that is lit. Empty if none is.
using Lights = std::vector<std::optional<report::Rgb>>;

/// If any rank is `lit`, the others fade.
void draw_gpus(const Ui& ui, const MeshPanel& panel, const Camera& camera, const Lights& lit) {
  ImDrawList& list = *ImGui::GetWindowDrawList();
  const Theme& theme = ui.theme();
  const report::Picture& picture = *panel.picture;
  const int64_t real = picture.plan.cluster ? picture.plan.cluster->gpus : picture.cluster.gpus;
  const bool is_large = camera.scale > em(1.2F);
  for (Rank rank = 0; rank < std::ssize(panel.floor.gpus); ++rank) {
    const ImRect rect = camera.gpu(rank);
    if (!camera.screen.Overlaps(rect)) continue;
    if (rank >= std::ssize(panel.paint.ranks)) {
      list.AddRectFilled(rect.Min, rect.Max, packed(theme.line, 0.5F));
      continue;
    }
    const report::Rgb own = rank < real ? panel.paint.ranks[rank] : report::kAlarm;
    const report::Rgb color = lit.empty() ? own : lit[rank].value_or(own);
    const bool fades = !lit.empty() && !lit[rank];
    list.AddRectFilled(rect.Min, rect.Max, packed(color, fades ? 0.16F : 1),
                       is_large ? em(0.2F) : 0);
    if (is_large)
      label_gpu(ui, picture, rank, rect, packed(fades ? theme.faint : report::ink_on(color)));
  }
}

/// An arc, so that links along a row do not hide each other. One that leaves NVLink is bolder.
void draw_link(const Theme& theme, const Camera& camera, const report::Link& link) {
  const auto anchor = [&](Rank rank) {
    const ImRect rect = camera.gpu(rank);
    return rect.Min + rect.GetSize() * 0.82F;
  };
  const ImVec2 from = anchor(link.from);
  const ImVec2 to = anchor(link.to);
  const ImVec2 along = to - from;
  const float bend = std::min(0.15F, em(2) * ImInvLength(along, 1));
  const ImVec2 middle = (from + to) / 2 + ImVec2(-along.y, along.x) * bend;
  const bool is_slow = link.medium != Medium::nvlink;
  const float weight = std::clamp(camera.scale / 14, 1.0F, em(0.14F)) * (is_slow ? 1.5F : 1);
  const ImU32 color = packed(is_slow ? theme.error : theme.text);
  ImDrawList& list = *ImGui::GetWindowDrawList();
  list.AddBezierQuadratic(from, middle, to, color, weight, 10);
  if (camera.scale < em(0.8F)) return;
  for (const ImVec2 end : {from, to}) list.AddCircleFilled(end, 1.4F * weight, color);
}

/// A few pixels among thousands need a frame to be found.
void frame_gpu(const Camera& camera, Rank rank, report::Rgb color) {
  ImRect rect = camera.gpu(rank);
  rect.Expand(camera.is_distant ? em(0.25F) : 1);
  ImGui::GetWindowDrawList()->AddRect(rect.Min, rect.Max, packed(color), 0, 0, em(0.13F));
}

/// The peers along each group that `peer_groups` names, with the links of a group that is chosen.
void draw_peers(const Ui& ui, const MeshPanel& panel, const Camera& camera, Rank rank) {
  const std::vector<report::Rgb>& own = panel.paint.ranks;
  Lights lit(own.size());
  std::vector<report::Link> links;
  const bool has_arcs = panel.coloring.kind == report::Coloring::members;
  for (const auto& [group, color] : report::peer_groups(*panel.picture, panel.coloring)) {
    for (const report::Link& link : report::links_of(*panel.picture, group, rank)) {
      if (std::max(link.from, link.to) >= std::ssize(own)) continue;
      lit[link.from] = lit[link.to] = color.value_or(own[rank]);
      if (has_arcs && links.size() < kMostLinks) links.push_back(link);
    }
  }
  lit[rank] = own[rank];
  draw_gpus(ui, panel, camera, lit);
  for (const report::Link& link : links) draw_link(ui.theme(), camera, link);
  frame_gpu(camera, rank, ui.theme().text);
}

/// With those of a diagnostic lit, if there are any.
void draw_ranks(const Ui& ui, const MeshPanel& panel, const Camera& camera) {
  const std::vector<report::Rgb>& own = panel.paint.ranks;
  std::vector<Rank> ranks = ui.lit_ranks;
  std::erase_if(ranks, [&](Rank rank) { return rank < 0 || rank >= std::ssize(own); });
  Lights lit(ranks.empty() ? 0 : own.size());
  for (const Rank rank : ranks) lit[rank] = own[rank];
  draw_gpus(ui, panel, camera, lit);
  if (ranks.size() > kMostFramed) return;
  for (const Rank rank : ranks) frame_gpu(camera, rank, ui.theme().error);
}

/// Under each rank that a script's fault has a line for, where there is room.
void draw_sites(Ui& ui, const Camera& camera) {
  const ScopedFont font(nullptr, kSmallText);
  const Diagnostics& problems = ui.session.shown().problems();
  const auto lit = std::ranges::find(problems, ui.lit_ranks, &Diagnostic::ranks);
  if (lit == problems.end()) return;
  for (const auto& [file, line, ranks] : lit->sites) {
    const std::string words = fmt::format("line {}", line);
    for (const Rank rank : ranks) {
      if (rank < 0 || rank >= std::ssize(camera.gpus())) continue;
      const ImRect rect = camera.gpu(rank);
      if (rect.GetWidth() < width_of(words) + em(0.4F)) return;
      const ImVec2 low{rect.Min.x, rect.Max.y - em(1.3F)};
      ImGui::GetWindowDrawList()->AddRectFilled(low, rect.Max, packed(report::kAlarm));
      ImGui::GetWindowDrawList()->AddText((low + rect.Max - ImVec2(width_of(words), em(1))) / 2,
                                          packed(report::ink_on(report::kAlarm)), words.c_str());
    }
  }
}

}  // namespace

std::optional<Rank> draw_floor(Ui& ui, MeshPanel& panel, ImVec2 size) {
  const bool is_released = ImGui::InvisibleButton("floor", size);
  landmark(ui, "floor");
  const Camera camera = steer(panel);
  const int64_t ranks = std::ssize(panel.paint.ranks);
  std::optional<Rank> hovered;
  if (ImGui::IsItemHovered() && !ImGui::IsMouseDragging(ImGuiMouseButton_Left)) {
    const ImVec2 point = (ImGui::GetMousePos() - camera.origin) / camera.scale;
    hovered = report::gpu_at(camera.gpus(), point.x, point.y);
    if (hovered >= ranks) hovered.reset();
  }
  if (is_released && !ImGui::IsMouseDragPastThreshold(ImGuiMouseButton_Left)) {
    panel.held = panel.held == hovered ? std::nullopt : hovered;
  }

  ImDrawList& list = *ImGui::GetWindowDrawList();
  list.PushClipRect(camera.screen.Min, camera.screen.Max, true);
  draw_hardware(ui.theme(), camera);
  // A diagnostic comes before the rank that is held, but not before the pointer.
  const std::optional<Rank> focus = hovered || !ui.lit_ranks.empty() ? hovered : panel.held;
  focus ? draw_peers(ui, panel, camera, *focus) : draw_ranks(ui, panel, camera);
  draw_sites(ui, camera);
  list.PopClipRect();
  return focus;
}

}  // namespace meshwright::gui
