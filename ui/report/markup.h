#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ui/report/breakdown.h"
#include "ui/report/picture.h"
#include "ui/report/scaling.h"

// The parts of the HTML page.
namespace meshwright::report {

/// Any bytes as text, between tags or in a quoted attribute.
std::string escaped(std::string_view text);

/// With its meaning as a tooltip, if the glossary has one.
std::string term_markup(std::string_view term);

std::string legend_markup(std::span<const Slice> slices);

/// A radio button that shows the `.choice` which follows it.
std::string tab_markup(std::string_view set, int64_t index, std::string_view label, bool chosen);

std::string mesh_markup(const Picture& picture);
std::string timeline_markup(const Picture& picture);
/// Of one that has points. That at `own` is drawn larger.
std::string curve_markup(const Curve& curve, std::optional<size_t> own);

std::string_view style_sheet();

}  // namespace meshwright::report
