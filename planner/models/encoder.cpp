#include "planner/models/encoder.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/models/transformer.h"
#include "planner/nn/media.h"

namespace meshwright {
namespace {

/// The first name of a function is the one that is written.
constexpr auto kEncoderActivationNames = names("gelu", "gelu_pytorch_tanh", "gelu_new", "gelu_fast",
                                               "quick_gelu", "silu", "swish", "relu2");
constexpr std::array kEncoderActivations{
    Function::exact_gelu, Function::gelu, Function::gelu, Function::gelu,
    Function::quick_gelu, Function::silu, Function::silu, Function::squared_relu};

}  // namespace

ModelFields Encoder::fields() {
  return {size_field("layers", layers, limits::kLayers, {.twin = 2, .example = "32"}),
          size_field("hidden", hidden, kWidest, {.example = "1280"}),
          size_field("heads", heads, limits::kHeads, {.example = "20"}),
          size_field("ffn", ffn, limits::kFfn, {.example = "5120"})};
}

void Encoder::complete(const Field& field) {
  kv_heads = heads;
  head_dim = hidden / heads;
  if (hidden % heads == 0) return;
  reject_sizes(field,
               fmt::format("a hidden size of {} does not split into {} heads", hidden, heads),
               fmt::format("make `{0}.hidden` a multiple of `{0}.heads`", name));
}

void Encoder::join(const Field& field, Architecture& language) {
  int64_t& width = media().width;
  if (width == 0) width = language.hidden;
  if (width == language.hidden) return;
  field.warn("shape.not_modelled",
             fmt::format("`{}` gives tokens of width {}, which a language model of width {} cannot "
                         "take, so they are cut or padded",
                         name, width, language.hidden),
             fmt::format("set `{}.width` to {}", name, language.hidden));
}

ModelField token_id_field(std::string_view name, MediaStream& media, size_t index) {
  return size_field(name, media.token_ids.at(index), limits::kVocab,
                    {.least = 0, .twin = static_cast<int64_t>(index)});
}

ModelField activation_field(std::string_view name, Function& function) {
  const auto read = [&](const Field& field) {
    if (const auto index = field.choice(kEncoderActivationNames)) {
      function = kEncoderActivations[*index];
    }
  };
  const auto write = [&] {
    const auto index =
        std::ranges::find(kEncoderActivations, function) - kEncoderActivations.begin();
    return nlohmann::ordered_json(kEncoderActivationNames.at(index));
  };
  return {name, read, write};
}

nlohmann::ordered_json multimodal_config(const Recipe& recipe, nlohmann::ordered_json text) {
  const Model& model = recipe.model;
  if (model.backbone_index > 1) {
    refuse_to_save("no model of transformers has both of these encoders",
                   "leave one out, with `parts`");
  }
  const Encoder& encoder = encoder_of(*model.parts.front());
  auto config = encoder.whole_config(std::move(text), recipe.workload);
  if (const int64_t id = encoder.media().token_ids.at(0);
      id >= model.backbone().vocab() && !placeholders_of(model, recipe.workload).empty()) {
    refuse_to_save(fmt::format("the placeholder {} is not in the vocabulary", id),
                   fmt::format("lower `{}.token_id`", encoder.name));
  }
  return config;
}

Model shrink_encoders(Model model, const Layout& layout) {
  for (auto& part : model.parts) {
    if (!part->is_media()) continue;
    auto small = copy_of_part(*part);
    for (const ModelField& field : small->fields()) {
      if (field.shrink) field.shrink({layout, {}, 0});
    }
    small->narrow(layout);
    small->media().width = model.backbone().hidden;
    part = std::move(small);
  }
  return model;
}

}  // namespace meshwright
