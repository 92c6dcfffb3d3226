#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "planner/program/palette.h"

namespace meshwright {

/// A stage whose units name their blocks by their place in a palette. It holds no sizes, so it
/// serves every palette of the same form.
struct Outline {
  Stage stage;                 ///< Its units' blocks are null.
  std::vector<int32_t> slots;  ///< By unit.
  std::vector<int32_t> twins;  ///< By chunk: the first with the same code.
};

/// By stage. Stages that differ only in their layers' numbers share one.
using Outlines = std::vector<std::shared_ptr<const Outline>>;

/// All that outlines depend on in a palette: which bodies and buckets each block has, which layers
/// recompute, and whether traffic overlaps.
std::vector<uint32_t> form_of(const Palette& palette);

Outlines outlines_of(const Palette& palette, const Recipe& recipe, const Layout& layout);

Stage filled_in(const Outline& outline, const Palette& palette);

}  // namespace meshwright
