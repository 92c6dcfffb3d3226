#include "sim/local/checkpoint.h"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/files.h"
#include "planner/lower/generation.h"
#include "planner/models/encoder.h"
#include "planner/models/hugging_face.h"
#include "planner/nn/inventory.h"
#include "planner/nn/media.h"
#include "sim/local/safetensors.h"
#include "sim/local/test_data.h"

namespace meshwright {
namespace {

/// A part's values, by their names in `parameters_of`, as the library has them. It keeps each
/// expert in tensors of its own.
SavedTensors library_tensors(const Model& model, const Part& part, const NamedFloats& values,
                             TensorsOf kind) {
  SavedTensors tensors;
  for (const Parameter& parameter : parameters_of(part, least_recipe(model))) {
    std::vector shape{parameter.rows, parameter.columns};
    if (parameter.is_vector) shape.erase(shape.begin());
    const int64_t size = parameter.rows * parameter.columns;
    for (int64_t expert = 0; expert < parameter.count; ++expert) {
      const auto first = values.at(parameter.name).begin() + expert * size;
      const std::string name = boost::replace_first_copy(parameter.name, ".experts.",
                                                         fmt::format(".experts.{}.", expert));
      tensors[name] = {shape, Floats(first, first + size)};
    }
  }
  architecture_of(part).to_library(tensors, kind);
  return tensors;
}

std::string library_file(const Model& model, const NamedFloats& values, TensorsOf kind) {
  SavedTensors tensors = library_tensors(model, model.backbone(), values, kind);
  for (const auto& part : model.parts) {
    if (!part->is_media()) continue;
    encoder_of(*part).nest_language(tensors);
    tensors.merge(library_tensors(model, *part, values, kind));
  }
  return safetensors_bytes(tensors);
}

SavedTensors library_batch(const Job& job) {
  const Dataset dataset(job);
  std::vector<Draw> draws(job.workload.global_batch);
  for (int64_t i = 0; i < std::ssize(draws); ++i) draws[i] = dataset.draw_of(i);
  const auto id = [&](Feed feed, int64_t sample, int64_t position) {
    return dataset.id(feed, draws[sample], position);
  };
  const auto real = [&](Feed feed, int64_t sample, int64_t position, int64_t feature) {
    return dataset.real(feed, draws[sample], position, feature);
  };
  const TestBatch batch{job.workload, id, real};
  SavedTensors tensors = architecture_of(job.model.backbone()).library_batch(batch);
  for (const Placeholders& each : placeholders_of(job.model, job.workload)) {
    tensors.merge(architecture_of(*each.encoder).library_batch(batch));
    std::ranges::replace(std::get<std::vector<int64_t>>(tensors.at("input_ids").values),
                         kPlaceholder, each.encoder->media().token_ids.at(0));
  }
  return tensors;
}

/// The weights, the tokens, and the logits that the prefill and each step of decoding gave.
void save_generation(const std::filesystem::path& folder, const Job& whole, const Parity& parity) {
  NamedFloats weights;
  for (const Parameter& parameter : parameters_of(whole.model)) {
    Floats& values = weights[parameter.name] = Floats(parameter.elements());
    initial_weights(parameter, parameter.name, 0, values);
  }
  const std::vector shape{whole.workload.global_batch, whole.workload.output_len,
                          whole.model.backbone().vocab()};
  SavedTensors batch = library_batch(whole);
  batch.erase("targets");
  const auto first = parity.logits.begin();
  batch["logits"] = {shape, Floats(first, first + shape[0] * shape[1] * shape[2])};
  write_files(std::vector<OutputFile>{
      {folder / "config.json", hugging_face_config(whole).dump(2) + "\n"},
      {folder / "model.safetensors", library_file(whole.model, weights, TensorsOf::weights)},
      {folder / "batch.safetensors", safetensors_bytes(batch)}});
}

}  // namespace

void save_checkpoint(const std::filesystem::path& folder, const Job& job, const Parity& parity) {
  if (job.workload.generates()) return save_generation(folder, as_whole_pass(job), parity);
  const Model& model = job.model;
  const std::string config = hugging_face_config(job).dump(2) + "\n";

  NamedFloats weights;
  NamedFloats gradients = parity.gradients;
  for (const Parameter& parameter : parameters_of(model)) {
    Floats& values = weights[parameter.name] = Floats(parameter.elements());
    initial_weights(parameter, parameter.name, 0, values);
    // With zeros for what is not trained, the library loads the gradients as it does the weights.
    gradients.try_emplace(parameter.name, values.size());
  }
  SavedTensors batch = library_batch(job);
  batch["loss"] = {{}, Floats{parity.loss}};

  const std::string prefix = model.is_diffusion() ? "diffusion_pytorch_" : "";
  write_files(std::vector<OutputFile>{
      {folder / "config.json", config},
      {folder / (prefix + "model.safetensors"), library_file(model, weights, TensorsOf::weights)},
      {folder / "grads.safetensors", library_file(model, gradients, TensorsOf::gradients)},
      {folder / "batch.safetensors", safetensors_bytes(batch)}});
}

}  // namespace meshwright
