#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/interop/dialect.h"

// Frameworks ask for different sizes of one job. These relate them.
namespace meshwright::interop {

/// `total` is the product of `factors`, so any one of them follows from the others.
struct Equation {
  std::string total;
  std::vector<std::string> factors;
};

/// The first must hold before a default is taken, and the second only after.
std::vector<Equation> axis_totals();
std::vector<Equation> job_sizes();

/// Whether it added a fact.
bool solve_for_one(const Equation& equation, Facts& facts);

std::optional<std::string> contradiction_in(const Equation& equation, const Facts& facts);

inline std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

}  // namespace meshwright::interop
