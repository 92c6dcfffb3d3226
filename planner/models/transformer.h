#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "planner/models/family.h"

// The fields that families share, with their checks and their sizes in a twin.
namespace meshwright {

/// The depth, the widths, the heads and `norm_eps`.
ModelFields transformer_fields(Part& part);
/// The experts, their routing, and the layers that have none.
ModelFields expert_fields(Part& part);
/// A video's latent, the prompt and the timestep.
ModelFields video_fields(LatentStream& latents);

/// What a family's attention needs of its sizes.
struct HeadRules {
  bool rotary;                 ///< Every feature of a head turns.
  std::string_view ungrouped;  ///< If all heads have keys of their own, what to call it.
  bool fill_hidden = false;    ///< The heads together are as wide as `hidden`.
};

/// Completes and checks the fields of the three lists above.
void complete_transformer(const Field& field, const HeadRules& rules, Part& part);

/// Reports sizes that do not fit together.
void reject_sizes(const Field& field, std::string message, std::string help);

inline constexpr int64_t kTwinHeadDim = 4;      // Two rotary frequencies.
inline constexpr int64_t kTwinGridHeadDim = 8;  // At least one for each of three axes.

/// About `width`, in `parts` equal parts of a few elements each.
int64_t in_parts(int64_t width, int64_t parts);

/// Narrows all but the heads for a twin. Some libraries build a model only as wide as its heads
/// together, so `check --save` needs that width, which `fill_hidden` keeps. The weights grow with
/// its square, and so a large mesh does without.
void narrow_transformer(const Layout& layout, bool fill_hidden, Part& part);

}  // namespace meshwright
