// The audio part of Voxtral (arXiv 2507.13264): Whisper's encoder (arXiv 2212.04356), and a
// projector that makes one token of several of its positions.

#include <array>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/encoder.h"
#include "planner/models/library_keys.h"
#include "planner/models/transformer.h"
#include "planner/nn/attention.h"
#include "planner/nn/encoder_layers.h"

namespace meshwright {
namespace {

/// Whisper's names, where a config has them, win.
constexpr auto kWhisperSpellings = std::to_array<Spelling>({
    {"layers", "encoder_layers", "num_hidden_layers"},
    {"hidden", "d_model", "hidden_size"},
    {"heads", "encoder_attention_heads", "num_attention_heads"},
    {"ffn", "encoder_ffn_dim", "intermediate_size"},
    {"activation", "activation_function"},
    {"mel_bins", "num_mel_bins"},
    {"positions", "max_source_positions"},
});

constexpr int64_t kWhisperTaps = 3;
constexpr int64_t kWhisperStride = 2;

/// A convolution over time, padded by one, and GELU. Its weights have the taps outermost.
Node convolve_frames(const std::string& name, Node x, int64_t stride, int64_t features) {
  const int64_t length = x.shape()[kTokenDim].bound().largest();
  const int64_t width = x.features();
  const auto tap = [&](int64_t offset) {
    return slice(reshape(token_range(x, offset, length), length / stride, stride * width), 0,
                 width);
  };
  Node taps = tap(-1);
  for (int64_t offset = 0; offset < kWhisperTaps - 1; ++offset) taps = concat(taps, tap(offset));
  return activate(Function::exact_gelu, linear(name, taps, features, {.bias = true}));
}

struct Voxtral final : Encoder {
  Voxtral()
      : Encoder("voxtral", {.is_audio = true,
                            .patch = kWhisperStride,
                            .merge = 4,
                            .chunk = 1500,
                            .token_ids = {0}}) {
    layers = 32;
    hidden = 1280;
    heads = 20;
    ffn = 5120;
  }

  Function activation = Function::exact_gelu;
  Function projector_activation = Function::exact_gelu;
  int64_t mel_bins = 128;

  ModelFields fields() override {
    return Encoder::fields() +
           ModelFields{activation_field("activation", activation),
                       activation_field("projector_activation", projector_activation),
                       size_field("mel_bins", mel_bins, limits::kChannels, {.twin = 5}),
                       size_field("positions", media().chunk, kWidest),
                       size_field("merge", media().merge, limits::kPatch),
                       token_id_field("token_id", media(), 0)};
  }

  void complete(const Field& field) override {
    Encoder::complete(field);
    if (media().chunk % media().merge == 0) return;
    reject_sizes(field,
                 fmt::format("the {} positions of a chunk of audio do not make whole tokens of {}",
                             media().chunk, media().merge),
                 "make `audio.positions` a multiple of `audio.merge`");
  }

  void narrow(const Layout&) override {
    cap(head_dim, 2);
    hidden = heads * head_dim;
    cap(ffn, media().merge * hidden);
    cap(media().chunk, 2 * media().merge);
  }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the audio's embedding", "audio_tower.");
    const int64_t positions = media().chunk;
    Node x = read_items(builder, Feed::mel, kWhisperStride * positions, mel_bins);
    x = convolve_frames("conv1", x, 1, hidden);
    x = convolve_frames("conv2", x, kWhisperStride, hidden);
    return builder.give({x + look_up_positions(builder, "embed_positions", positions,
                                               Feed::positions, positions, /*is_fixed=*/true)});
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind) const override {
    const double gain = residual_gain(*this);
    Builder builder(*this, recipe, parallel, "an audio layer", "audio_tower.layers.{}.");
    Node x = take_items(builder);
    const Node h = branch_norm("self_attn_layer_norm", x, kLayerNorm);
    x = x + builder.in_module(RecomputeModule::attention, [&] {
      const Node q = column_linear("self_attn.q_proj", h, heads, head_dim, {.bias = true});
      const Node k = column_linear("self_attn.k_proj", h, heads, head_dim);
      const Node v = column_linear("self_attn.v_proj", h, heads, head_dim, {.bias = true});
      return row_linear("self_attn.out_proj", cross_attention(q, k, v, head_dim), hidden,
                        {true, gain});
    });
    return builder.give(
        {x + encoder_mlp("fc1", "fc2", branch_norm("final_layer_norm", x, kLayerNorm),
                         {ffn, hidden, activation, true, gain})});
  }

  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the audio's projector");
    Node x = norm("audio_tower.layer_norm", take_items(builder), kLayerNorm);
    x = reshape(x, media().chunk / media().merge, media().merge * hidden);
    return builder.give(
        {encoder_mlp("multi_modal_projector.linear_1", "multi_modal_projector.linear_2", x,
                     {media().width, media().width, projector_activation, false})});
  }

  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    return {{"encoder", {"audio_tower"}}, {"projector", {"multi_modal_projector"}}};
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload&) const override {
    const nlohmann::ordered_json own = part_keys(*this);
    nlohmann::ordered_json config{{"model_type", "voxtral_encoder"}};
    for (const auto& [field, key, fallback] : kWhisperSpellings) {
      config[std::string(fallback.empty() ? key : fallback)] = own.at(field);
    }
    return config;
  }

  [[nodiscard]] nlohmann::ordered_json whole_config(nlohmann::ordered_json text,
                                                    const Workload& workload) const override {
    text.erase("architectures");
    return {{"architectures", {"VoxtralForConditionalGeneration"}},
            {"model_type", "voxtral"},
            {"audio_token_id", media().token_ids[0]},
            {"projector_hidden_act", part_keys(*this)["projector_activation"]},
            {"text_config", text},
            {"audio_config", library_config(workload)}};
  }

  void to_library(SavedTensors& tensors, TensorsOf) const override {
    for (const char* key : {"audio_tower.conv1.weight", "audio_tower.conv2.weight"}) {
      SavedTensor& weights = tensors.at(key);
      weights.shape = {hidden, kWhisperTaps, weights.shape[1] / kWhisperTaps};
      weights = transposed(weights);
    }
  }

  void nest_language(SavedTensors& tensors) const override {
    for (auto& [key, tensor] : std::exchange(tensors, {})) {
      tensors["language_model." + key] = std::move(tensor);
    }
  }

  [[nodiscard]] SavedTensors library_batch(const TestBatch& batch) const override {
    const int64_t chunks = media_shape(media(), batch.workload).items;
    const int64_t frames = kWhisperStride * media().chunk;
    SavedTensor mel = saved_feed(batch, Feed::mel, chunks * frames, mel_bins);
    mel.shape = {batch.workload.global_batch * chunks, frames, mel_bins};
    return {{"input_features", transposed(mel)}};
  }
};

std::unique_ptr<Architecture> read_voxtral(Section& own, Section& whole) {
  auto audio = std::make_unique<Voxtral>();
  if (const auto type = own["model_type"].text(); type && type != "voxtral_encoder") {
    refuse_not_modelled(own["model_type"], fmt::format("the encoder {}", quote(*type)));
  }
  read_spelled(own, kWhisperSpellings, *audio);
  activation_field("", audio->projector_activation).read(whole["projector_hidden_act"]);
  assign(audio->media().token_ids[0], whole["audio_token_id"].integer(0, limits::kVocab));

  // The projector reads as many features as the MLP is wide.
  if (audio->ffn % audio->hidden != 0 || audio->ffn / audio->hidden > limits::kPatch) {
    refuse_not_modelled(own["intermediate_size"], "tokens that are not a few whole positions");
  } else {
    audio->media().merge = audio->ffn / audio->hidden;
  }
  for (const auto key : names("dropout", "attention_dropout", "activation_dropout")) {
    if (const double share = own[key].number(0, 1).value_or(0); share > 0) {
      warn_not_modelled(own[key], fmt::to_string(share), "no dropout");
    }
  }
  return audio;
}

// The defaults are those of transformers 5.9.
constexpr auto kVoxtralTypes = std::to_array<EncoderType>({
    {"voxtral", "audio_config", read_voxtral,
     "{num_hidden_layers: 32, hidden_size: 1280, num_attention_heads: 20, intermediate_size: 5120}",
     R"({model_type: llama, num_hidden_layers: 30, hidden_size: 3072, num_key_value_heads: 8,
         head_dim: 128, intermediate_size: 8192, vocab_size: 131072, rms_norm_eps: 1e-5,
         rope_theta: 1e8, max_position_embeddings: 131072})"},
});

const FamilyOf<Voxtral> voxtral_family({}, kVoxtralTypes);

}  // namespace
}  // namespace meshwright
