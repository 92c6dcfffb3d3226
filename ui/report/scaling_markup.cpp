#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "ui/report/lanes.h"
#include "ui/report/markup.h"

namespace meshwright::report {

std::string curve_markup(const Curve& curve, std::optional<size_t> own) {
  constexpr double kLeft = 60;
  constexpr double kRight = 480;
  constexpr double kTop = 30;
  constexpr double kBottom = 210;
  const auto [least, most] = std::ranges::minmax(curve.x);
  const double highest = 1.1 * std::ranges::max(curve.y);
  const auto x_of = [&](double x) {
    return std::lerp(kLeft + 20, kRight - 20,
                     most > least ? std::log(x / least) / std::log(most / least) : 0.5);
  };
  const auto y_of = [&](double y) { return std::lerp(kBottom, kTop, y / highest); };
  const auto label = [](double x, double y, std::string_view anchor, std::string_view words) {
    return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                       escaped(words));
  };
  std::string shapes = label(0, 14, "start", curve.y_title) +
                       label((kLeft + kRight) / 2, kBottom + 36, "middle", curve.x_title);
  const double pitch = tick_pitch(highest, 5);
  for (int tick = 0; tick * pitch < highest; ++tick) {
    const double y = y_of(tick * pitch);
    shapes += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", kLeft, y, kRight) +
              label(kLeft - 6, y + 4, "end", cli::magnitude(tick * pitch));
  }
  std::string points;
  double labelled = 0;
  for (size_t i = 0; i < curve.x.size(); ++i) {
    const double x = x_of(curve.x[i]);
    points += fmt::format("{:.1f},{:.1f} ", x, y_of(curve.y[i]));
    shapes += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"/>)", x, y_of(curve.y[i]),
                          i == own ? 7 : 3.5);
    if (x - labelled < 40) continue;
    labelled = x;
    shapes +=
        label(x, kBottom + 17, "middle",
              fmt::format("{:.{}f}", curve.x[i], curve.x[i] == std::round(curve.x[i]) ? 0 : 1));
  }
  return fmt::format(R"(<svg class="curve" viewBox="0 0 490 252">{}<polyline points="{}"/></svg>)",
                     shapes, points);
}

}  // namespace meshwright::report
