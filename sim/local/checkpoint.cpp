#include "sim/local/checkpoint.h"

#include <nlohmann/json.hpp>

#include "planner/base/files.h"
#include "planner/nn/inventory.h"
#include "sim/local/library_config.h"
#include "sim/local/library_tensors.h"
#include "sim/local/test_data.h"

namespace meshwright {
namespace {

SavedTensors text_batch(const Job& job) {
  const Workload& workload = job.workload;
  const Dataset dataset(job);
  const auto ids = [&](Feed feed) {
    std::vector<int64_t> values;
    for (int64_t sample = 0; sample < workload.global_batch; ++sample) {
      const Draw draw = dataset.draw_of(sample);
      for (int64_t position = 0; position < workload.seq_len; ++position) {
        values.push_back(dataset.id(feed, draw, position));
      }
    }
    return SavedTensor{{workload.global_batch, workload.seq_len}, values};
  };
  return {{"input_ids", ids(Feed::tokens)}, {"targets", ids(Feed::labels)}};
}

/// Puts a sample's patches back together, as [channel, frame, row, column].
void append_latent(const Job& job, const Dataset& dataset, Feed feed, const Draw& draw,
                   Floats& values) {
  const Diffusion& diffusion = job.model.diffusion;
  const Extent& latent = job.workload.latent;
  const Extent grid = patch_grid(job.model, job.workload);
  const int64_t patch_cells = patch_width(job.model) / diffusion.channels;
  for (int64_t channel = 0; channel < diffusion.channels; ++channel) {
    for (int64_t cell = 0; cell < latent[0] * latent[1] * latent[2]; ++cell) {
      const Extent at{cell / latent[2] / latent[1], cell / latent[2] % latent[1], cell % latent[2]};
      int64_t position = 0;
      int64_t in_patch = 0;
      for (size_t axis = 0; axis < at.size(); ++axis) {
        position = position * grid[axis] + at[axis] / diffusion.patch[axis];
        in_patch = in_patch * diffusion.patch[axis] + at[axis] % diffusion.patch[axis];
      }
      const int64_t feature = feed == Feed::noised ? channel * patch_cells + in_patch
                                                   : in_patch * diffusion.channels + channel;
      values.push_back(dataset.real(feed, draw, position, feature));
    }
  }
}

SavedTensors video_batch(const Job& job) {
  const Workload& workload = job.workload;
  const int64_t text_dim = job.model.diffusion.text_dim;
  const Dataset dataset(job);
  Floats noised;
  Floats target;
  Floats text;
  Floats timesteps;
  for (int64_t sample = 0; sample < workload.global_batch; ++sample) {
    const Draw draw = dataset.draw_of(sample);
    append_latent(job, dataset, Feed::noised, draw, noised);
    append_latent(job, dataset, Feed::target, draw, target);
    for (int64_t i = 0; i < workload.text_len * text_dim; ++i) {
      text.push_back(dataset.real(Feed::text, draw, i / text_dim, i % text_dim));
    }
    timesteps.push_back(dataset.real(Feed::timestep, draw, 0, 0));
  }
  const auto [frames, rows, columns] = workload.latent;
  const std::vector video{workload.global_batch, job.model.diffusion.channels, frames, rows,
                          columns};
  return {{"hidden_states", {video, noised}},
          {"target", {video, target}},
          {"encoder_hidden_states", {{workload.global_batch, workload.text_len, text_dim}, text}},
          {"timestep", {{workload.global_batch}, timesteps}}};
}

}  // namespace

void save_checkpoint(const std::filesystem::path& folder, const Job& job, const Parity& parity) {
  const Model& model = job.model;
  const std::string config = library_config(job).dump(2) + "\n";

  NamedFloats weights;
  NamedFloats gradients = parity.gradients;
  for (const Parameter& parameter : parameters_of(model)) {
    Floats& values = weights[parameter.name] = Floats(parameter.elements());
    initial_weights(parameter, parameter.name, 0, values);
    // With zeros for the buffers, the library loads the gradients as it does the weights.
    if (parameter.is_buffer) gradients[parameter.name] = Floats(values.size());
  }
  SavedTensors batch = model.is_diffusion() ? video_batch(job) : text_batch(job);
  batch["loss"] = {{}, Floats{parity.loss}};

  const std::string prefix = model.is_diffusion() ? "diffusion_pytorch_" : "";
  write_files(std::vector<OutputFile>{
      {folder / "config.json", config},
      {folder / (prefix + "model.safetensors"),
       safetensors_bytes(library_tensors(model, weights, TensorsOf::weights))},
      {folder / "grads.safetensors",
       safetensors_bytes(library_tensors(model, gradients, TensorsOf::gradients))},
      {folder / "batch.safetensors", safetensors_bytes(batch)}});
}

}  // namespace meshwright
