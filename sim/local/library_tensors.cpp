#include "sim/local/library_tensors.h"

#include <array>
#include <cmath>
#include <span>
#include <utility>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "planner/nn/inventory.h"

namespace meshwright {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr auto kMixtralNames = std::to_array<Renaming>(
    {{".mlp.", ".block_sparse_moe."}, {"gate_proj", "w1"}, {"down_proj", "w2"}, {"up_proj", "w3"}});

constexpr auto kNeoxNames =
    std::to_array<Renaming>({{"transformer.wte", "gpt_neox.embed_in"},
                             {"transformer.h", "gpt_neox.layers"},
                             {"transformer.ln_f", "gpt_neox.final_layer_norm"},
                             {"lm_head", "embed_out"},
                             {"ln_1", "input_layernorm"},
                             {"ln_2", "post_attention_layernorm"},
                             {"attn.c_attn", "attention.query_key_value"},
                             {"attn.c_proj", "attention.dense"},
                             {"mlp.c_fc", "mlp.dense_h_to_4h"},
                             {"mlp.c_proj", "mlp.dense_4h_to_h"}});

SavedTensors renamed(const SavedTensors& tensors, std::span<const Renaming> renamings) {
  SavedTensors result;
  for (const auto& [name, tensor] : tensors) {
    std::string changed = name;
    for (const auto& [from, to] : renamings) boost::replace_first(changed, from, to);
    result[changed] = tensor;
  }
  return result;
}

/// The libraries keep each expert in tensors of its own.
SavedTensors unstacked(const Model& model, const NamedFloats& values) {
  SavedTensors tensors;
  for (const Parameter& parameter : parameters_of(model)) {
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
  return tensors;
}

/// Joins Q, K and V into `c_attn`, which takes the three in turn, `turns` times.
void fuse_attention(const Model& model, int64_t turns, SavedTensors& tensors) {
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    for (const std::string_view kind : {"weight", "bias"}) {
      const auto name = [&](std::string_view module) {
        return fmt::format("transformer.h.{}.attn.{}.{}", layer, module, kind);
      };
      if (!tensors.contains(name("q_proj"))) continue;
      std::array parts{tensors.extract(name("q_proj")), tensors.extract(name("k_proj")),
                       tensors.extract(name("v_proj"))};
      Floats fused;
      for (int64_t turn = 0; turn < turns; ++turn) {
        for (const auto& part : parts) {
          const auto& values = std::get<Floats>(part.mapped().values);
          const int64_t size = std::ssize(values) / turns;
          fused.insert(fused.end(), values.begin() + turn * size,
                       values.begin() + (turn + 1) * size);
        }
      }
      std::vector<int64_t> shape = parts.front().mapped().shape;
      shape.front() *= std::ssize(parts);
      tensors[name("c_attn")] = {shape, fused};
    }
  }
}

/// GPT-2's `Conv1D` has its inputs first.
void transpose_layers(SavedTensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (!name.starts_with("transformer.h.") || tensor.shape.size() != 2) continue;
    const int64_t rows = tensor.shape[0];
    const int64_t columns = tensor.shape[1];
    const auto& values = std::get<Floats>(tensor.values);
    Floats transposed(values.size());
    for (int64_t i = 0; i < rows * columns; ++i) {
      transposed[i % columns * rows + i / columns] = values[i];
    }
    tensor = {{columns, rows}, transposed};
  }
}

void reshape_for_wan(const Model& model, SavedTensors& tensors) {
  const auto [frames, rows, columns] = model.diffusion.patch;
  tensors.at("patch_embedding.weight").shape = {model.hidden, model.diffusion.channels, frames,
                                                rows, columns};
  for (auto& [name, tensor] : tensors) {
    if (!name.ends_with("scale_shift_table")) continue;
    tensor.shape = {1, tensor.shape.back() / model.hidden, model.hidden};
  }
}

/// Gemma 2 multiplies its embedding by the root of the width, and adds 1 to the weights of its
/// norms.
void rescale_for_gemma(const Model& model, TensorsOf kind, SavedTensors& tensors) {
  const float scale = std::sqrt(static_cast<float>(model.hidden));
  const bool are_weights = kind == TensorsOf::weights;
  for (auto& [name, tensor] : tensors) {
    const bool is_embedding = name == "model.embed_tokens.weight";
    const float factor = !is_embedding ? 1 : are_weights ? 1 / scale : scale;
    const float offset = are_weights && name.ends_with("norm.weight") ? 1 : 0;
    for (float& value : std::get<Floats>(tensor.values)) value = value * factor - offset;
  }
}

}  // namespace

SavedTensors library_tensors(const Model& model, const NamedFloats& values, TensorsOf kind) {
  SavedTensors tensors = unstacked(model, values);
  if (model.family == Family::wan) {
    reshape_for_wan(model, tensors);
  } else if (model.post_norms) {
    rescale_for_gemma(model, kind, tensors);
  } else if (model.rotary) {
    fuse_attention(model, model.heads, tensors);
    return renamed(tensors, kNeoxNames);
  } else if (model.family == Family::gpt) {
    fuse_attention(model, 1, tensors);
    transpose_layers(tensors);
  } else if (model.experts.count > 0 && !model.qk_norm && !model.latent_attention) {
    return renamed(tensors, kMixtralNames);
  }
  return tensors;
}

}  // namespace meshwright
