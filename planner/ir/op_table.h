#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "planner/ir/gradient_rules.h"
#include "planner/ir/op_work.h"

namespace meshwright {

/// The shape of an op's first result, or nothing if that shape is itself an argument of the op.
using ShapeRule = std::optional<Shape>(const Op&, const Block&);

/// An entry of the op table.
struct OpDefinition {
  /// `name inputs [updates] -> outputs`. An operand marked `?` may be left out, with all that
  /// follow it, and one marked `...` stands for one or more.
  std::string_view signature;
  size_t attributes;  ///< Which alternative of `Attributes` it needs; 0 if it reads none.
  OpTraits traits;
  ShapeRule* shape;
  gradient_rule::Rule* gradient;  ///< Null if no gradient passes through it.
  work_rule::Rule* work;
};

const OpDefinition& definition_of(OpKind kind);

/// How an op differs from its entry, in its operands, attributes or shapes; empty if it does not.
/// Its operands must be values of the block.
std::string defect_of(const Op& op, const Block& block);

}  // namespace meshwright
