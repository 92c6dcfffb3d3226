#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "ui/report/coloring.h"
#include "ui/report/floor_plan.h"
#include "ui/report/markup.h"

namespace meshwright::report {
namespace {

constexpr int64_t kMostDrawn = 16'384;
constexpr int64_t kMostApart = 4096;    ///< Ranks that are drawn with gaps,
constexpr int64_t kMostNamed = 1024;    ///< those that have a tooltip,
constexpr int64_t kMostNumbered = 512;  ///< and those that are large enough for a number.
constexpr float kAspect = 2;
constexpr float kLargestPitch = 110;  ///< In pixels.

std::string outline(const Box& box) {
  return fmt::format("M{:.2f} {:.2f}h{:.4g}v{:.4g}h-{:.4g}z", box.x, box.y, box.width, box.height,
                     box.width);
}

std::string hardware_markup(const FloorPlan& floor) {
  std::string nodes;
  std::string bays;
  std::string labels;
  for (const Box& node : floor.nodes) {
    nodes += outline(node);
    if (std::ssize(floor.gpus) > kMostNumbered / 4) continue;
    labels += fmt::format(R"(<text x="{:.2f}" y="{:.2f}">node {}</text>)", node.x + 0.15,
                          node.y + 0.7 * kNodeHeader, &node - floor.nodes.data());
  }
  for (const Box& bay : floor.bays) bays += outline(bay);
  return fmt::format(R"(<g id="hardware"><path class="bay" d="{}"/><path class="node" d="{}"/>)"
                     R"(<g class="place" font-size=".2">{}</g></g>)",
                     bays, nodes, labels);
}

std::string paint_markup(const FloorPlan& floor, const Paint& paint) {
  std::map<Rgb, std::string> paths;
  std::string numbers;
  for (Rank rank = 0; rank < std::ssize(paint.ranks); ++rank) {
    const Box& box = std::ssize(floor.gpus) > kMostApart ? floor.tiles[rank] : floor.gpus[rank];
    paths[paint.ranks[rank]] += outline(box);
    if (std::ssize(floor.gpus) > kMostNumbered) continue;
    numbers += fmt::format(R"(<text x="{:.2f}" y="{:.2f}" fill="#{:06x}">{}</text>)",
                           box.x + box.width / 2, box.y + 0.64 * box.height,
                           ink_on(paint.ranks[rank]), rank);
  }
  std::string markup;
  for (const auto& [color, path] : paths) {
    markup += fmt::format(R"(<path class="gpus" fill="#{:06x}" d="{}"/>)", color, path);
  }
  return markup + fmt::format(R"(<g font-size=".34" text-anchor="middle">{}</g>)", numbers);
}

std::string tooltips_markup(const Picture& picture, const FloorPlan& floor) {
  std::string markup;
  if (std::ssize(floor.gpus) > kMostNamed) return markup;
  for (Rank rank = 0; rank < std::ssize(floor.gpus); ++rank) {
    std::string title = fmt::format("rank {}", rank);
    for (const auto& [name, value] : facts_of(picture, rank)) {
      title += fmt::format("\n{}: {}", name, value);
    }
    markup += fmt::format(R"(<path class="hit" d="{}"><title>{}</title></path>)",
                          outline(floor.gpus[rank]), escaped(title));
  }
  return markup;
}

std::string caption_markup(const Picture& picture, const Coloring& coloring, const Paint& paint) {
  std::string markup = escaped(paint.caption);
  if (coloring.kind == Coloring::members) {
    const Medium medium = farthest_medium(picture, coloring.group);
    if (medium == Medium::nvlink) return markup + " They stay on NVLink.";
    return markup + fmt::format(R"( <b class="alarm">They cross the {}.</b>)",
                                medium == Medium::pcie ? "PCIe bus" : name_of(medium));
  }
  markup += fmt::format(R"( &ensp;<span class="scale">{} )", paint.low);
  for (const Rgb color : paint.scale) {
    markup += fmt::format(R"(<i style="background:#{:06x}"></i>)", color);
  }
  return markup + fmt::format(" {}</span>", paint.high);
}

}  // namespace

std::string mesh_markup(const Picture& picture) {
  const FloorPlan floor = floor_plan_of(picture.cluster, kAspect, kMostDrawn);
  const std::string tooltips = tooltips_markup(picture, floor);
  std::string tabs;
  int64_t index = 0;
  for (const Coloring& coloring : colorings_of(picture)) {
    const Paint paint = paint_of(picture, coloring, kMostDrawn);
    tabs += tab_markup("color", index, label_of(coloring), index == 0);
    tabs += fmt::format(
        R"(<div class="choice"><p>{}</p><svg class="floor" style="max-width:{:.0f}px" )"
        R"(viewBox="-.2 -.2 {:.2f} {:.2f}"><use href="#hardware"/>{}{}</svg></div>)",
        caption_markup(picture, coloring, paint), kLargestPitch * floor.whole.width,
        floor.whole.width + 0.4, floor.whole.height + 0.4, paint_markup(floor, paint), tooltips);
    ++index;
  }
  return fmt::format(R"(<p class="faint">{}. Each square is a GPU. Colour by:</p>)"
                     R"(<svg width="0" height="0" style="position:absolute"><defs>{}</defs></svg>)"
                     R"(<div class="tabs">{}</div>)",
                     describe_floor(picture, floor), hardware_markup(floor), tabs);
}

}  // namespace meshwright::report
