#pragma once

#include <cstdint>

#include "planner/cluster/cluster.h"
#include "planner/nn/costed_part.h"
#include "planner/nn/recipe.h"

namespace meshwright {

/// What an encoder or a VAE does for one sample.
struct PartRun {
  double flops = 0;        ///< Of all ranks that share the work,
  double seconds = 0;      ///< and the time of the busiest.
  double activations = 0;  ///< Bytes, at the peak.
  double results = 0;      ///< Bytes of the tiles that those ranks gather.
};

/// How the layout has a part run.
struct PartMode {
  DType dtype;  ///< Of its activations.
  bool in_tiles = false;
  int64_t ranks = 1;
};

/// An encoder of text takes a prompt for each branch of guidance. A VAE decodes the sample; it
/// encodes one too if the transformer is given an image, and only encodes in training.
PartRun run_of_part(const CostedPart& part, const Recipe& recipe, const PartMode& mode,
                    const Gpu& gpu);

}  // namespace meshwright
