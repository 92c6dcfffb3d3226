#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "planner/lower/block_table.h"

namespace meshwright {

/// A stage whose units name their blocks by their place in a block table. It holds no sizes, so it
/// serves every block table of the same form.
struct StageTemplate {
  RoleCode stage;                  ///< Its units' blocks are null.
  std::vector<int32_t> slots;      ///< By unit.
  std::vector<int32_t> same_code;  ///< By chunk: the first with the same code.
};

/// By stage. Stages that differ only in their layers' numbers share one.
using StageTemplates = std::vector<std::shared_ptr<const StageTemplate>>;

/// All that stage templates depend on in a block table: which bodies and buckets each block has,
/// which layers recompute, and whether traffic overlaps.
std::vector<uint32_t> form_of(const BlockTable& block_table);

StageTemplates stage_templates_of(const BlockTable& block_table, const Recipe& recipe,
                                  const Layout& layout);

RoleCode filled_in(const StageTemplate& stage_template, const BlockTable& block_table);

}  // namespace meshwright
