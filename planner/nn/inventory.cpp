#include "planner/nn/inventory.h"

#include <algorithm>
#include <iterator>

#include "planner/ir/program.h"
#include "planner/nn/blocks.h"
#include "planner/nn/costed_part.h"

namespace meshwright {
namespace {

/// Calls `visit` with each parameter or buffer of a part, and the number of its layer.
template <class Visit>
void for_each_parameter(const Part& part, const Recipe& recipe, Visit visit) {
  const PartBlocks blocks = part_blocks(part, recipe);
  const auto add = [&](const Block& block, int64_t layer) {
    for (const Bucket& bucket : block.buckets) {
      if (bucket.replication.tied && &block != &blocks.embedding) continue;
      for (const Parameter& parameter : bucket.parameters) visit(parameter, layer);
    }
  };
  add(blocks.embedding, 0);
  for (int64_t layer = 0; const auto& [kind, count] : blocks.runs) {
    for (int64_t i = 0; i < count; ++i) add(blocks.layers.at(kind), layer++);
  }
  add(blocks.head, 0);
}

int64_t count_of_part(const Part& part, const Model& model) {
  int64_t count = 0;
  for_each_parameter(part, least_recipe(model), [&](const Parameter& parameter, int64_t) {
    count += parameter.is_buffer ? 0 : parameter.elements();
  });
  return count;
}

}  // namespace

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
    std::ranges::move(parameters_of(*part, recipe), std::back_inserter(all));
  }
  return all;
}

std::vector<Parameter> parameters_of(const Part& part, const Recipe& recipe) {
  std::vector<Parameter> all;
  for_each_parameter(part, recipe, [&](const Parameter& parameter, int64_t layer) {
    all.emplace_back(parameter).name = parameter_name(parameter, layer);
  });
  return all;
}

int64_t count_parameters(const Model& model) {
  int64_t count = 0;
  for (const auto& part : model.parts) count += count_of_part(*part, model);
  return count;
}

std::vector<PartParameters> parameters_by_part(const Model& model) {
  std::vector<PartParameters> all;
  const auto add_costed = [&](bool is_vae) {
    for (const auto& part : model.costed_parts) {
      if (part->vae().has_value() == is_vae) all.push_back({part->name, part->parameters()});
    }
  };
  add_costed(/*is_vae=*/false);
  for (const auto& part : model.parts) all.push_back({part->name, count_of_part(*part, model)});
  if (const auto& second = model.second_transformer) {
    all.push_back({second->name, count_parameters({model.name, {second}})});
  }
  add_costed(/*is_vae=*/true);
  return all;
}

int64_t count_all_parameters(const Model& model) {
  int64_t count = 0;
  for (const PartParameters& part : parameters_by_part(model)) count += part.count;
  return count;
}

}  // namespace meshwright
