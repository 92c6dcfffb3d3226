#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "ui/report/picture.h"
#include "ui/report/text.h"

namespace meshwright::report {

struct Curve {
  std::string x_title;
  std::string y_title;
  std::vector<double> x;  ///< It is drawn on a logarithmic axis.
  std::vector<double> y;
};

/// A job on fewer and more GPUs or, if it serves, under fewer and more requests.
struct Scaling {
  std::string caption;
  std::vector<Curve> curves;
  std::vector<cli::Row> rows;  ///< A heading, then a row for each point of the curves.
  std::optional<size_t> own;   ///< The point that is the plan's.
  std::string note;            ///< What is left out, or which key would add to it.
};

/// Of a picture that has a model and an explanation. It runs a search for each size.
Scaling scaling_of(const Picture& picture, const std::stop_token& stop = {});

}  // namespace meshwright::report
