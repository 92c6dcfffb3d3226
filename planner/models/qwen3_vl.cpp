// The vision transformer of Qwen3-VL (arXiv 2511.21631), which Qwen3.5 has too.
//
// Patches are in the order of an image's rows. transformers has those that merge next to each
// other.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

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

constexpr auto kVitSpellings = std::to_array<Spelling>({
    {"layers", "depth"},
    {"hidden", "hidden_size"},
    {"heads", "num_heads"},
    {"ffn", "intermediate_size"},
    {"activation", "hidden_act"},
    {"channels", "in_channels"},
    {"patch", "patch_size"},
    {"patch_frames", "temporal_patch_size"},
    {"merge", "spatial_merge_size"},
    {"positions", "num_position_embeddings"},
    {"width", "out_hidden_size"},
});

/// A model of transformers that has this encoder.
struct VitHost {
  std::string_view language;  ///< The `model_type` of its language model alone.
  std::string_view type;
  std::string_view head;
  bool has_deepstack;
};

constexpr auto kVitHosts = std::to_array<VitHost>({
    {"qwen3", "qwen3_vl", "Qwen3VLForConditionalGeneration", true},
    {"qwen3_moe", "qwen3_vl_moe", "Qwen3VLMoeForConditionalGeneration", true},
    {"qwen3_5_text", "qwen3_5", "Qwen3_5ForConditionalGeneration", false},
    {"qwen3_5_moe_text", "qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", false},
});

void read_rope_sections(const Field& field, Extent& sections) {
  const auto items = field.list();
  if (!items) return;
  if (items->size() != sections.size()) {
    field.reject("input.value", fmt::format("`{}` does not have three numbers", field.key()),
                 "give the frequencies of frame, row and column, as in `[24, 20, 20]`");
    return;
  }
  for (size_t i = 0; i < sections.size(); ++i) {
    assign(sections[i], (*items)[i].integer(0, limits::kHeads));
  }
}

struct Qwen3Vit final : Encoder {
  /// A `LayerKind`: its result is one of the deep ones too.
  static constexpr LayerKind kTapped = 1;

  Qwen3Vit()
      : Encoder("qwen3_vl",
                {.patch = 16, .merge = 2, .rope_sections = {24, 20, 20}, .token_ids = {0, 1}}) {
    layers = 27;
    hidden = 1152;
    heads = 16;
    ffn = 4304;
    norm_eps = 1e-6;
  }

  Function activation = Function::gelu;
  int64_t channels = 3;
  int64_t patch_frames = 2;  ///< An image stands for as many equal frames.
  int64_t positions = 2304;

  ModelFields fields() override {
    constexpr int64_t kMostMerged = 8;
    MediaStream& own = media();
    ModelField deep = layers_field("deepstack_layers", own.deep_layers, layers);
    deep.shrink = [&own](const Twin&) {
      own.deep_layers.assign(own.deep_layers.empty() ? 0 : 1, 0);
    };
    return Encoder::fields() +
           ModelFields{
               activation_field("activation", activation),
               size_field("channels", channels, limits::kChannels, {.twin = 3}),
               size_field("patch", own.patch, limits::kPatch, {.twin = 2}),
               size_field("patch_frames", patch_frames, limits::kPatch, {.twin = 2}),
               size_field("merge", own.merge, kMostMerged, {.twin = 2}),
               size_field("positions", positions, limits::kVocab, {.twin = 9}),
               size_field("width", own.width, limits::kHidden),
               deep,
               {"rope_sections",
                [&own](const Field& field) { read_rope_sections(field, own.rope_sections); },
                [&own] { return nlohmann::ordered_json(own.rope_sections); }},
               token_id_field("token_id", own, 0),
               token_id_field("video_token_id", own, 1)};
  }

  void complete(const Field& field) override {
    constexpr int64_t kMostDeep = 16;
    Encoder::complete(field);
    number_layers(layers, media().deep_layers);
    media().table_side = static_cast<int64_t>(std::sqrt(positions));
    if (hidden % heads == 0 && head_dim % 4 != 0) {
      reject_sizes(field, fmt::format("a head of `vision` cannot be of size {}", head_dim),
                   "rows and columns each turn pairs of features: make it a multiple of 4");
    }
    if (std::ssize(media().deep_layers) > kMostDeep) {
      field.reject("input.limit", "`vision` has too many `deepstack_layers`",
                   fmt::format("use at most {}", kMostDeep));
    }
  }

  void narrow(const Layout& layout) override {
    cap(head_dim, kTwinHeadDim);
    hidden = heads * head_dim;
    cap(ffn, in_parts(12, layout.tp()) + ffn % layout.tp());
    media().table_side = static_cast<int64_t>(std::sqrt(positions));
  }

  [[nodiscard]] int64_t patch_width() const {
    return channels * patch_frames * media().patch * media().patch;
  }

  [[nodiscard]] std::vector<LayerRun> layer_runs() const override {
    return runs_of(layers, [&](int64_t layer) {
      return std::ranges::binary_search(media().deep_layers, layer) ? kTapped : 0;
    });
  }

  /// The residual stream, then the results of the tapped layers so far, the latest last.
  [[nodiscard]] std::vector<Node> take_streams(Builder& builder) const {
    std::vector<Node> streams;
    while (streams.size() <= media().deep_layers.size()) streams.push_back(take_items(builder));
    return streams;
  }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the patches' embedding", "model.visual.");
    const int64_t patches = media_shape(builder).own_tokens();
    Node x = read_items(builder, Feed::pixels, patches, patch_width());
    x = linear("patch_embed.proj", x, hidden, {.bias = true});

    const int64_t corners = kCorners * patches;
    Node table = look_up_positions(builder, "pos_embed", positions, Feed::corners, corners);
    table = table * builder.emit(OpKind::feed, {}, table.with(kFeatureDim, 1),
                                 Feeding{Feed::corner_weights, {{0, corners}}});
    table = reshape(table, patches, kCorners * hidden);
    x = x +
        builder.emit(OpKind::sum_heads, {table}, table.with(kFeatureDim, hidden), Heads{hidden});
    return builder.give(std::vector(1 + media().deep_layers.size(), x));
  }

  [[nodiscard]] Node attention(Node x) const {
    const MediaShape shape = media_shape(*x.builder);
    const Rotary rotary{.head_dim = head_dim,
                        .tokens = {{0, shape.own_tokens()}},
                        .spans = {{.grid = Extent{1, shape.rows, shape.columns}}},
                        .axes = {0, head_dim / 2, head_dim / 2}};
    const Node q = rotate(column_linear("attn.q", x, heads, head_dim, {.bias = true}), rotary);
    const Node k = rotate(column_linear("attn.k", x, heads, head_dim, {.bias = true}), rotary);
    const Node v = column_linear("attn.v", x, heads, head_dim, {.bias = true});
    return row_linear("attn.proj", cross_attention(q, k, v, head_dim), hidden,
                      {true, residual_gain(*this)});
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind kind) const override {
    Builder builder(*this, recipe, parallel, "a vision layer", "model.visual.blocks.{}.");
    std::vector<Node> streams = take_streams(builder);
    Node x = streams.front();
    const Node h = branch_norm("norm1", x, kLayerNorm);
    x = x + builder.in_module(RecomputeModule::attention, [&] { return attention(h); });
    x = x + encoder_mlp("mlp.linear_fc1", "mlp.linear_fc2", branch_norm("norm2", x, kLayerNorm),
                        {ffn, hidden, activation, true, residual_gain(*this)});
    streams.front() = x;
    if (kind == kTapped) {
      streams.erase(streams.begin() + 1);
      streams.push_back(x);
    }
    return builder.give(streams);
  }

  /// Makes one token of each square of patches, row after row.
  [[nodiscard]] Node merge_squares(Node x) const {
    const MediaShape shape = media_shape(*x.builder);
    const int64_t side = media().merge;
    x = unstack_heads(reshape(x, shape.columns, side * hidden), side);
    return reshape(x, shape.tokens, side * side * hidden);
  }

  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the mergers", "model.visual.");
    std::vector<Node> streams = take_streams(builder);
    for (size_t i = 0; i < streams.size(); ++i) {
      const std::string own = i == 0 ? "merger" : fmt::format("deepstack_merger_list.{}", i - 1);
      const Node x = i == 0 ? merge_squares(norm(own + ".norm", streams[i], kLayerNorm))
                            : norm(own + ".norm", merge_squares(streams[i]), kLayerNorm);
      streams[i] = encoder_mlp(own + ".linear_fc1", own + ".linear_fc2", x,
                               {x.features(), media().width, Function::exact_gelu});
    }
    return builder.give(streams);
  }

  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    return {{"qkv", {"attn.q", "attn.k", "attn.v"}},
            {"encoder", {"visual.patch_embed", "visual.pos_embed", "visual.blocks"}},
            {"projector", {"merger", "deepstack_merger_list"}}};
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload&) const override {
    return write_spelled(kVitSpellings, *this);
  }

  [[nodiscard]] nlohmann::ordered_json whole_config(nlohmann::ordered_json text,
                                                    const Workload& workload) const override {
    const std::string language = text["model_type"];
    const auto* host = std::ranges::find(kVitHosts, language, &VitHost::language);
    if (host == kVitHosts.end()) {
      refuse_to_save(fmt::format("transformers has this `vision` beside no {} model", language),
                     "save the language model alone, with `parts: [language]`");
    }
    nlohmann::ordered_json vision = library_config(workload);
    if (host->has_deepstack) {
      vision["deepstack_visual_indexes"] = media().deep_layers;
      // Qwen3-VL reads none of these, so reading the config back must not find them.
      for (const char* key :
           {"norm_topk_prob", "sliding_window", "use_sliding_window", "layer_types"}) {
        text.erase(key);
      }
    }
    text.erase("architectures");
    text["model_type"] = fmt::format("{}_text", host->type);
    auto& rope = text[text.contains("rope_parameters") ? "rope_parameters" : "rope_scaling"];
    if (rope.is_null()) rope["rope_type"] = "default";
    rope.update({{"mrope_section", media().rope_sections}, {"mrope_interleaved", true}});
    return {{"architectures", {host->head}},
            {"model_type", host->type},
            {"image_token_id", media().token_ids[0]},
            {"video_token_id", media().token_ids[1]},
            {"tie_word_embeddings", text["tie_word_embeddings"]},
            {"text_config", text},
            {"vision_config", vision}};
  }

  void to_library(SavedTensors& tensors, TensorsOf) const override {
    tensors.at("model.visual.patch_embed.proj.weight").shape = {hidden, channels, patch_frames,
                                                                media().patch, media().patch};
    for (int64_t layer = 0; layer < layers; ++layer) {
      for (const std::string_view kind : {"weight", "bias"}) {
        const auto named = [&](std::string_view module) {
          return fmt::format("model.visual.blocks.{}.attn.{}.{}", layer, module, kind);
        };
        std::vector<SavedTensor> parts;
        for (const char* each : {"q", "k", "v"})
          parts.push_back(tensors.extract(named(each)).mapped());
        SavedTensor& all = tensors[named("qkv")] = stacked(parts, 0);
        all.shape.erase(all.shape.begin());
        all.shape.front() *= std::ssize(parts);
      }
    }
  }

  /// A layer's experts are two tensors there.
  void nest_language(SavedTensors& tensors) const override {
    constexpr std::string_view kFirst = ".0.down_proj.weight";
    std::vector<std::string> modules;
    for (const auto& [key, tensor] : tensors) {
      if (key.ends_with(kFirst)) modules.push_back(key.substr(0, key.size() - kFirst.size()));
    }
    for (const std::string& module : modules) {
      const SavedTensor gate = take_experts(tensors, module, "gate_proj.weight");
      SavedTensor both = stacked({gate, take_experts(tensors, module, "up_proj.weight")}, 1);
      both.shape = {gate.shape[0], 2 * gate.shape[1], gate.shape[2]};
      tensors[module + ".gate_up_proj"] = std::move(both);
      tensors[module + ".down_proj"] = take_experts(tensors, module, "down_proj.weight");
    }
    rename_tensors(tensors, std::to_array<Renaming>({{"model.", "model.language_model."}}));
  }

  [[nodiscard]] SavedTensors library_batch(const TestBatch& batch) const override {
    const MediaShape shape = media_shape(media(), batch.workload);
    const int64_t side = media().merge;
    const int64_t patches = shape.items * shape.own_tokens();
    Floats pixels;
    for (int64_t i = 0; i < batch.workload.global_batch * patches; ++i) {
      const int64_t square = i % patches / (side * side);
      const int64_t row = square / (shape.columns / side) * side + i / side % side;
      const int64_t column = square % (shape.columns / side) * side + i % side;
      for (int64_t feature = 0; feature < patch_width(); ++feature) {
        pixels.push_back(
            batch.real(Feed::pixels, i / patches, row * shape.columns + column, feature));
      }
    }
    const int64_t images = batch.workload.global_batch * shape.items;
    std::vector<int64_t> grids;
    for (int64_t i = 0; i < images; ++i) grids.insert(grids.end(), {1, shape.rows, shape.columns});
    std::vector<int64_t> types(batch.workload.tokens());
    for (int64_t i = 0, length = batch.workload.seq_len; i < std::ssize(types); ++i) {
      types[i] = batch.id(Feed::tokens, i / length, i % length) == kPlaceholder ? 1 : 0;
    }
    return {{"pixel_values", {{images * shape.own_tokens(), patch_width()}, pixels}},
            {"image_grid_thw", {{images, 3}, grids}},
            {"mm_token_type_ids", {{batch.workload.global_batch, batch.workload.seq_len}, types}}};
  }
};

/// The library has a merger for each entry, and applies them in the order of their layers.
void read_deepstack(const Field& field, Qwen3Vit& vit) {
  std::vector<int64_t>& layers = vit.media().deep_layers;
  for (const Field& item : field.list().value_or(std::vector<Field>{})) {
    layers.push_back(item.integer(0, limits::kLayers).value_or(0));
  }
  if (std::ranges::adjacent_find(layers, std::greater_equal{}) != layers.end() ||
      (!layers.empty() && layers.back() >= vit.layers)) {
    refuse_not_modelled(field, "mergers that are unused or out of order");
  }
}

std::unique_ptr<Architecture> read_vit(Section& own, Section& whole) {
  auto vit = std::make_unique<Qwen3Vit>();
  MediaStream& media = vit->media();
  const std::string type = whole["model_type"].text().value_or("");
  const bool is_qwen3 = std::ranges::find(kVitHosts, type, &VitHost::type)->has_deepstack;
  read_spelled(own, kVitSpellings, *vit);
  if (is_qwen3) read_deepstack(own["deepstack_visual_indexes"], *vit);

  media.token_ids =
      is_qwen3 ? std::vector<int64_t>{151655, 151656} : std::vector<int64_t>{248056, 248057};
  assign(media.token_ids[0], whole["image_token_id"].integer(0, limits::kVocab));
  assign(media.token_ids[1], whole["video_token_id"].integer(0, limits::kVocab));

  Section text(whole["text_config"]);
  if (!is_qwen3) media.rope_sections = {11, 11, 10};
  read_rope_sections(Section(either(text, "rope_scaling", "rope_parameters"))["mrope_section"],
                     media.rope_sections);
  // It then follows a `hidden` that the plan changes.
  if (text["hidden_size"].integer(1, limits::kHidden) == media.width) media.width = 0;
  if (is_qwen3 && text["norm_topk_prob"].is_off()) {
    refuse_not_modelled(text["norm_topk_prob"], "a router that transformers' Qwen3-VL lacks");
  }
  return vit;
}

// The defaults are those of transformers 5.9. The family's own are the same, but for these.
constexpr std::string_view kQwen3VlVision =
    "{depth: 27, hidden_size: 1152, num_heads: 16, intermediate_size: 4304, out_hidden_size: 3584, "
    "deepstack_visual_indexes: [8, 16, 24]}";

constexpr auto kVitTypes = std::to_array<EncoderType>({
    {"qwen3_vl", "vision_config", read_vit, kQwen3VlVision, "{}"},
    {"qwen3_vl_moe", "vision_config", read_vit, kQwen3VlVision, "{}"},
    {"qwen3_5", "vision_config", read_vit, kQwen3VlVision, "{}"},
    {"qwen3_5_moe", "vision_config", read_vit, kQwen3VlVision, "{}"},
});

const FamilyOf<Qwen3Vit> qwen3_vl_family({}, kVitTypes);

}  // namespace
}  // namespace meshwright
