#pragma once

#include <vector>

#include "planner/job/layout.h"

namespace meshwright {

/// Carries the errors of the prediction on layouts that were measured over to other layouts. Each
/// gets a mean of those errors that favours its neighbours, so a measured one is predicted exactly.
class Correction {
 public:
  /// Memory is the same under every axis order, and so must its correction be.
  explicit Correction(bool order_matters) : order_matters_(order_matters) {}

  void add(const Layout& layout, double measured, double predicted);

  /// What to multiply a prediction by.
  [[nodiscard]] double factor(const Layout& layout) const;
  /// No layout's factor is smaller.
  [[nodiscard]] double least() const;

 private:
  struct Known {
    Layout layout;
    double log_factor;
  };
  bool order_matters_;
  std::vector<Known> known_;
};

/// Doubling a degree is as far as changing any other choice.
double squared_distance(const Layout& a, const Layout& b);

}  // namespace meshwright
