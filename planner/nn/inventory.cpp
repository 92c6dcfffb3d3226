#include "planner/nn/inventory.h"

#include "planner/ir/program.h"
#include "planner/nn/blocks.h"

namespace meshwright {

Recipe least_recipe(const Model& model) {
  const Extent patch = model.is_diffusion() ? model.backbone().latents().patch : Extent{};
  return {model, {.seq_len = 1, .latent = patch, .text_len = 1}};
}

std::vector<Parameter> parameters_of(const Model& model) {
  return parameters_of(least_recipe(model));
}

std::vector<Parameter> parameters_of(const Recipe& recipe) {
  std::vector<Parameter> all;
  for (const auto& part : recipe.model.parts) {
    const PartBlocks blocks = part_blocks(*part, recipe);
    const auto add = [&](const Block& block, int64_t layer) {
      for (const Bucket& bucket : block.buckets) {
        if (bucket.replication.tied && &block != &blocks.embedding) continue;
        for (const Parameter& parameter : bucket.parameters) {
          all.emplace_back(parameter).name = parameter_name(parameter, layer);
        }
      }
    };
    add(blocks.embedding, 0);
    for (int64_t layer = 0; const auto& [kind, count] : blocks.runs) {
      for (int64_t i = 0; i < count; ++i) add(blocks.layers.at(kind), layer++);
    }
    add(blocks.head, 0);
  }
  return all;
}

int64_t count_parameters(const Model& model) {
  int64_t count = 0;
  for (const Parameter& parameter : parameters_of(model)) {
    count += parameter.is_buffer ? 0 : parameter.elements();
  }
  return count;
}

}  // namespace meshwright
