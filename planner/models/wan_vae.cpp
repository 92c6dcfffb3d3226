// Wan's VAE (arXiv 2503.20314), which Qwen-Image has too, as diffusers 0.35 runs it. It takes one
// latent frame at a time. Each convolution keeps the last two frames of its input for the next, so
// the memory hardly grows with the length of the video.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/models/costed_family.h"

namespace meshwright {
namespace {

/// The layers of one encoder or decoder, over one chunk of frames after another.
class CausalLayers {
 public:
  explicit CausalLayers(ForwardPass& pass) : pass_(pass) {}

  /// The first chunk is one frame, which is not resampled in time.
  void begin_chunk(bool is_first) {
    is_first_ = is_first;
    next_ = 0;
  }
  [[nodiscard]] bool is_first() const { return is_first_; }

  Features convolve(const Features& x, int64_t outputs, const Extent& kernel = {3, 3, 3},
                    int64_t stride = 1) {
    const auto [frames, rows, columns] = x.extent;
    Features& cached = next_cache();
    const int64_t before = cached.channels > 0 ? cached.extent[0] : 0;
    const Features last =
        pass_.reshape(x, x.channels, {std::min<int64_t>(2, before + frames), rows, columns});
    Features padded =
        before > 0 ? pass_.reshape(x, x.channels, {before + frames, rows, columns}) : x;
    padded = pass_.reshape(padded, x.channels,
                           {frames + 2, rows + kernel[1] - 1, columns + kernel[2] - 1});
    Features y = pass_.convolve(padded, outputs, kernel, {frames / stride, rows, columns});
    cached = last;
    return y;
  }

  /// A norm, SiLU and a convolution.
  Features finish(Features x, int64_t outputs) {
    x = norm(x);
    x = pass_.map(x);
    return convolve(x, outputs);
  }

  Features residual(const Features& x, int64_t outputs) {
    const Features shortcut = x.channels == outputs ? x : pointwise(x, outputs);
    Features h = finish(x, outputs);
    h = finish(std::move(h), outputs);
    return pass_.map(h, 2);
  }

  /// One head sees the cells of a frame.
  Features attend(const Features& x) {
    const Features qkv = pass_.map(pointwise(norm(x), 3 * x.channels));
    const Features mixed = pass_.attend(x, x.cells() / static_cast<double>(x.extent[0]));
    return pass_.map(pointwise(mixed, x.channels), 2);
  }

  Features middle(const Features& given) {
    Features x = residual(given, given.channels);
    x = attend(x);
    return residual(x, x.channels);
  }

  Features downsample(const Features& x, bool in_time) {
    const auto [frames, rows, columns] = x.extent;
    const Features padded =
        pass_.reshape(pass_.map(x), x.channels, {frames, rows + 1, columns + 1});
    Features y = pass_.convolve(padded, x.channels, {1, 3, 3}, {frames, rows / 2, columns / 2});
    return in_time ? resample_frames(y, y.channels, 2) : y;
  }

  Features upsample(const Features& given, int64_t outputs, bool in_time) {
    Features x = in_time ? resample_frames(given, 2 * given.channels, 1) : given;
    const int64_t frames = x.extent[0] * x.channels / given.channels;
    x = pass_.reshape(x, given.channels, {frames, x.extent[1], x.extent[2]});
    // It interpolates in fp32, for which twice the channels stand here.
    const Extent larger{frames, 2 * x.extent[1], 2 * x.extent[2]};
    Features y = pass_.reshape(pass_.reshape(x, 2 * x.channels, x.extent), 2 * x.channels, larger);
    y = pass_.reshape(y, x.channels, larger);
    return pass_.convolve(y, outputs, {1, 3, 3}, larger);
  }

  Features pointwise(const Features& x, int64_t outputs) {
    return pass_.convolve(x, outputs, {1, 1, 1}, x.extent);
  }

 private:
  Features& next_cache() {
    if (next_ == caches_.size()) caches_.emplace_back();
    return caches_[next_++];
  }

  /// Its RMSNorm is four kernels: it divides by the norm, scales twice, and adds a bias of 0.
  Features norm(const Features& x) {
    Features y = pass_.norm(x, 1);
    for (int i = 0; i < 3; ++i) y = pass_.map(y);
    return y;
  }

  Features resample_frames(const Features& x, int64_t outputs, int64_t stride) {
    if (!is_first_) return convolve(x, outputs, {3, 1, 1}, stride);
    next_cache();
    return x;
  }

  ForwardPass& pass_;
  std::vector<Features> caches_;
  size_t next_ = 0;
  bool is_first_ = true;
};

struct WanVae final : CostedArchitecture {
  WanVae() : CostedArchitecture("wan_vae", "vae") {}

  ModelFields fields() override {
    constexpr int64_t kLargestPatch = 4;
    constexpr int64_t kMostMultiple = 16;
    constexpr int64_t kBaseWidth = kVaeWidth / kMostMultiple;
    return {size_field("width", width, kBaseWidth),
            size_field("decoder_width", decoder_width, kBaseWidth, {.least = 0}),
            levels_field("multiples", multiples, 1, kMostMultiple),
            size_field("blocks", blocks, kVaeBlocks),
            size_field("channels", channels, limits::kChannels),
            size_field("in_channels", in_channels, limits::kChannels),
            size_field("out_channels", out_channels, limits::kChannels),
            size_field("patch", patch, kLargestPatch),
            levels_field("time_levels", time_levels, 0, kVaeLevels - 2),
            levels_field("attention_levels", attention_levels, 0, kVaeLevels - 1),
            switch_field("shortcuts", has_shortcuts)};
  }

  void check_sizes(const Field& field) const override {
    const auto is_last = [&](int64_t level) { return level >= levels() - 1; };
    if (levels() > 0 && std::ranges::none_of(time_levels, is_last) &&
        (decoder_width > 0 ? decoder_width : width) > 1) {
      return;
    }
    field.reject("input.value",
                 fmt::format("`vae` has {} levels, of which all but the last may halve the frames",
                             levels()),
                 "give more `multiples` or fewer `time_levels`, and a width of 2 or more");
  }

  [[nodiscard]] std::optional<VaeShape> vae() const override {
    constexpr int64_t kTile = 256;
    const int64_t side = patch << std::max<int64_t>(0, levels() - 1);
    const int64_t cells = kTile / side;
    return VaeShape{{frame_stride(), side, side}, {cells, cells * 3 / 4, cells}, {}, true};
  }

  void encode(ForwardPass& pass, const Extent& latent) const override {
    in_chunks(pass, latent, &WanVae::encode_chunk);
  }

  void decode(ForwardPass& pass, const Extent& latent) const override {
    in_chunks(pass, latent, &WanVae::decode_chunk);
  }

  [[nodiscard]] int64_t parameters() const override {
    ForwardPass pass;
    CausalLayers layers(pass);
    layers.begin_chunk(/*is_first=*/false);
    encode_chunk(pass, layers, {1, 1, 1});
    decode_chunk(pass, layers, {1, 1, 1});
    return pass.parameters();
  }

  int64_t width = 96;
  int64_t decoder_width = 0;                   ///< 0: `width`.
  std::vector<int64_t> multiples{1, 2, 4, 4};  ///< Of those widths, from the pixels inwards.
  int64_t blocks = 2;                          ///< Of a level. The decoder has one more.
  int64_t channels = 16;
  int64_t in_channels = 3;  ///< These two are of a patch.
  int64_t out_channels = 3;
  int64_t patch = 1;
  std::vector<int64_t> time_levels{1, 2};  ///< Those of the encoder that halve the frames too.
  std::vector<int64_t> attention_levels;   ///< Those of the encoder whose blocks attend.
  bool has_shortcuts = false;              ///< Wan2.2's, around each level.

 private:
  using Chunk = void (WanVae::*)(ForwardPass&, CausalLayers&, const Extent&) const;

  [[nodiscard]] int64_t levels() const { return std::ssize(multiples); }
  [[nodiscard]] bool halves_frames(int64_t level) const {
    return std::ranges::count(time_levels, level) > 0;
  }
  [[nodiscard]] int64_t frame_stride() const {
    int64_t stride = 1;
    for (int64_t level = 0; level + 1 < levels(); ++level) stride *= halves_frames(level) ? 2 : 1;
    return stride;
  }

  /// The caches are full from the third chunk on.
  void in_chunks(ForwardPass& pass, const Extent& latent, Chunk chunk) const {
    CausalLayers layers(pass);
    for (int64_t i = 0; i < std::min<int64_t>(3, latent[0]); ++i) {
      pass.repeat(i < 2 ? 1 : latent[0] - 2);
      layers.begin_chunk(i == 0);
      (this->*chunk)(pass, layers, {1, latent[1], latent[2]});
    }
  }

  void encode_chunk(ForwardPass& pass, CausalLayers& layers, const Extent& latent) const {
    const int64_t side = int64_t{1} << (levels() - 1);
    const Extent cells{layers.is_first() ? 1 : frame_stride(), side * latent[1], side * latent[2]};
    Features x = layers.convolve(pass.input(in_channels, cells), width);
    for (int64_t level = 0; level < levels(); ++level) {
      const Features given = has_shortcuts ? x : Features{};
      const Features copy = has_shortcuts ? pass.map(x) : Features{};
      const bool attends = !has_shortcuts && std::ranges::count(attention_levels, level) > 0;
      for (int64_t i = 0; i < blocks; ++i) {
        x = layers.residual(x, width * multiples[level]);
        if (attends) x = layers.attend(x);
      }
      if (level + 1 < levels()) x = layers.downsample(x, halves_frames(level));
      if (has_shortcuts) x = pass.map(pass.reshape(pass.map(copy), x.channels, x.extent), 2);
    }
    x = layers.middle(x);
    layers.pointwise(layers.finish(std::move(x), 2 * channels), 2 * channels);
  }

  void decode_chunk(ForwardPass& pass, CausalLayers& layers, const Extent& latent) const {
    const int64_t base = decoder_width > 0 ? decoder_width : width;
    Features x = layers.pointwise(pass.input(channels, latent), channels);
    x = layers.convolve(x, base * multiples.back());
    x = layers.middle(x);
    for (int64_t level = levels() - 1; level >= 0; --level) {
      const Features given = x;
      const Features copy = has_shortcuts ? pass.map(x) : Features{};
      for (int64_t i = 0; i <= blocks; ++i) x = layers.residual(x, base * multiples[level]);
      if (level == 0) break;
      x = layers.upsample(x, has_shortcuts ? x.channels : x.channels / 2, halves_frames(level - 1));
      if (has_shortcuts) x = pass.map(pass.map(pass.reshape(copy, x.channels, x.extent)), 2);
    }
    layers.finish(std::move(x), out_channels);
  }
};

WanVae read_qwen_image_vae(Section& config) {
  WanVae vae;
  read_as_fields(config, vae,
                 {{"width", "base_dim"},
                  {"multiples", "dim_mult"},
                  {"blocks", "num_res_blocks"},
                  {"channels", "z_dim"}});
  const Field halves = config["temperal_downsample"];
  const auto listed = halves.list();
  if (listed) vae.time_levels.clear();
  for (int64_t level = 0; listed && level < std::ssize(*listed); ++level) {
    if ((*listed)[level].boolean().value_or(false)) vae.time_levels.push_back(level);
  }
  if ((listed ? std::ssize(*listed) : 3) + 1 != std::ssize(vae.multiples)) {
    halves.reject("input.value", "`temperal_downsample` does not go with `dim_mult`",
                  "give it an item for each level but the last");
  }
  for (const Field& item : config["attn_scales"].list().value_or(std::vector<Field>{})) {
    const auto scale = item.number(0, limits::kQuantity);
    for (int level = 0; level < kVaeLevels; ++level) {
      if (scale == std::ldexp(1.0, -level) &&
          std::ranges::count(vae.attention_levels, level) == 0) {
        vae.attention_levels.push_back(level);
      }
    }
  }
  return vae;
}

WanVae read_wan_vae(Section& config) {
  WanVae vae = read_qwen_image_vae(config);
  read_as_fields(config, vae,
                 {{"decoder_width", "decoder_base_dim"},
                  {"in_channels", "in_channels"},
                  {"out_channels", "out_channels"},
                  {"patch", "patch_size"},
                  {"shortcuts", "is_residual"}});
  return vae;
}

constexpr auto kWanVaeClasses = std::to_array<CostedClass>({
    {"AutoencoderKLWan", costed_reader<read_wan_vae>},
    {"AutoencoderKLQwenImage", costed_reader<read_qwen_image_vae>},
});

const CostedFamilyOf<WanVae> wan_vae_family(kWanVaeClasses);

}  // namespace
}  // namespace meshwright
