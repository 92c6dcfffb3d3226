#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/plan/plan.h"

namespace meshwright {

/// One of the statements about a plan in which configs/frameworks words its rules:
///
///     ep | dp_shard * ring * tp      the left divides the right
///     num_micro_batches >= pp        also ==, !=, <, <= and >
///     schedule in gpipe 1f1b
///     zero == 0 or hsdp == true
///
/// A name is a key of the plan file, or one of the few derived sizes that condition.cpp lists.
class Condition {
 public:
  /// Throws `std::invalid_argument` for a text that is none.
  explicit Condition(std::string text);

  /// Nothing if it depends on something that the plan leaves out.
  [[nodiscard]] std::optional<bool> holds(const Plan& plan, const Layout& layout) const;

  [[nodiscard]] const std::string& text() const { return text_; }

  /// The first name in it.
  [[nodiscard]] std::string_view subject() const;

  [[nodiscard]] bool mentions(std::string_view name) const;

  /// `tp is 8 and kv_heads is 4`, for a plan that has them all.
  [[nodiscard]] std::string values(const Plan& plan, const Layout& layout) const;

  struct Variable;

 private:
  struct Term {
    const Variable* variable = nullptr;
    int64_t constant = 0;  ///< If there is no variable.
  };
  enum class Relation : uint8_t { divides, equal, unequal, less, at_most, more, at_least, among };
  struct Comparison {
    std::vector<Term> left;
    std::optional<Relation> relation;
    std::vector<Term> right;
  };

  static std::optional<bool> holds(const Comparison& comparison, const Plan& plan,
                                   const Layout& layout);

  [[nodiscard]] std::vector<const Variable*> variables() const;

  std::string text_;
  std::vector<Comparison> alternatives_;
};

}  // namespace meshwright
