// The VAE of latent diffusion (arXiv 2112.10752), which FLUX has too, and HunyuanVideo's form of it
// with convolutions that are causal in time (arXiv 2412.03603). Both as diffusers 0.35 runs them.

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/costed_family.h"
#include "planner/models/library_keys.h"

namespace meshwright {
namespace {

struct AutoencoderKl final : CostedArchitecture {
  AutoencoderKl() : CostedArchitecture("autoencoder_kl", "vae") {}

  ModelFields fields() override {
    return {levels_field("widths", widths, 1, kVaeWidth),
            size_field("blocks", blocks, kVaeBlocks),
            size_field("channels", channels, limits::kChannels),
            size_field("in_channels", in_channels, limits::kChannels),
            size_field("out_channels", out_channels, limits::kChannels),
            size_field("halvings", halvings, kVaeLevels, {.least = 0}),
            switch_field("video", is_video),
            switch_field("attention", has_attention),
            switch_field("quant_conv", has_quant_conv),
            switch_field("post_quant_conv", has_post_quant_conv),
            size_field("tile", tile, limits::kSide)};
  }

  void check_sizes(const Field& field) const override {
    const auto least = std::max<int64_t>(halvings, is_video ? 1 + kTimeHalvings : 1);
    if (levels() >= least) return;
    field.reject("input.value",
                 fmt::format("`vae` has {} levels, which are too few for its stride", levels()),
                 fmt::format("give at least {} `widths`, or fewer `halvings`", least));
  }

  [[nodiscard]] std::optional<VaeShape> vae() const override {
    const int64_t side = int64_t{1} << halvings;
    const int64_t cells = std::max<int64_t>(2, tile / side);
    // A video goes 17 frames at a time, of which 12 are new.
    return VaeShape{{is_video ? 1 << kTimeHalvings : 1, side, side},
                    {cells, cells * 3 / 4, cells},
                    is_video ? Tiling{5, 3, 4} : Tiling{}};
  }

  void encode(ForwardPass& pass, const Extent& latent) const override {
    Extent pixels = latent;
    for (int64_t level = 0; level < levels(); ++level) pixels = doubled(pixels, level);
    const Features given = pass.input(in_channels, pixels);
    Features x = convolve(pass, given, widths.front());
    for (int64_t level = 0; level < levels(); ++level) x = down_level(pass, x, level);
    x = middle(pass, x);
    x = finish(pass, std::move(x), 2 * channels);
    if (has_quant_conv) pass.convolve(x, x.channels, {1, 1, 1}, x.extent);
  }

  void decode(ForwardPass& pass, const Extent& latent) const override {
    Features x = pass.input(channels, latent);
    if (has_post_quant_conv) x = pass.convolve(x, channels, {1, 1, 1}, latent);
    x = convolve(pass, x, widths.back());
    x = middle(pass, x);
    for (int64_t level = 0; level < levels(); ++level) x = up_level(pass, x, level);
    finish(pass, std::move(x), out_channels);
  }

  [[nodiscard]] int64_t parameters() const override {
    ForwardPass pass;
    encode(pass, {1, 1, 1});
    decode(pass, {1, 1, 1});
    return pass.parameters();
  }

  std::vector<int64_t> widths{128, 256, 512, 512};  ///< From the pixels inwards.
  int64_t blocks = 2;                               ///< Of a level. The decoder has one more.
  int64_t channels = 16;
  int64_t in_channels = 3;
  int64_t out_channels = 3;
  int64_t halvings = 3;  ///< Of rows and columns.
  bool is_video = false;
  bool has_attention = true;
  bool has_quant_conv = true;
  bool has_post_quant_conv = true;
  int64_t tile = 1024;  ///< Pixels on a side.

 private:
  static constexpr int kTimeHalvings = 2;
  static constexpr int64_t kGroupNormVectors = 2;

  [[nodiscard]] int64_t levels() const { return std::ssize(widths); }
  /// The encoder and the decoder both count levels in the order in which they run them.
  [[nodiscard]] bool resamples_frames(int64_t level) const {
    return is_video && level >= levels() - 1 - kTimeHalvings && level < levels() - 1;
  }
  [[nodiscard]] bool resamples(int64_t level) const {
    return level < halvings || resamples_frames(level);
  }
  /// The first frame stays one.
  [[nodiscard]] Extent doubled(const Extent& extent, int64_t level) const {
    const int64_t side = level < halvings ? 2 : 1;
    return {resamples_frames(level) ? 2 * extent[0] - 1 : extent[0], side * extent[1],
            side * extent[2]};
  }
  [[nodiscard]] Extent halved(const Extent& extent, int64_t level) const {
    const int64_t side = level < halvings ? 2 : 1;
    return {resamples_frames(level) ? (extent[0] + 1) / 2 : extent[0], extent[1] / side,
            extent[2] / side};
  }

  /// A causal convolution pads a copy of its input.
  Features convolve(ForwardPass& pass, const Features& x, int64_t outputs,
                    const Extent& extent) const {
    if (!is_video) return pass.convolve(x, outputs, {1, 3, 3}, extent);
    const auto [frames, rows, columns] = x.extent;
    const Features padded = pass.reshape(x, x.channels, {frames + 2, rows + 2, columns + 2});
    return pass.convolve(padded, outputs, {3, 3, 3}, extent);
  }
  Features convolve(ForwardPass& pass, const Features& x, int64_t outputs) const {
    return convolve(pass, x, outputs, x.extent);
  }

  /// A norm, SiLU and a convolution.
  Features finish(ForwardPass& pass, Features x, int64_t outputs) const {
    x = pass.norm(x, kGroupNormVectors);
    x = pass.map(x);
    return convolve(pass, x, outputs);
  }

  Features residual(ForwardPass& pass, const Features& x, int64_t outputs) const {
    Features h = finish(pass, x, outputs);
    h = finish(pass, std::move(h), outputs);
    const Features shortcut =
        x.channels == outputs ? x : pass.convolve(x, outputs, {1, 1, 1}, x.extent);
    return pass.map(h, 2);
  }

  /// One head sees all cells. A video's frames are causal, by a mask that is made in fp32.
  Features attend(ForwardPass& pass, const Features& x) const {
    const int64_t masked = is_video ? 1 : 0;
    const Features mask = pass.input(masked * x.extent[0] * x.extent[1] * x.extent[2], x.extent);
    pass.input(2 * mask.channels, x.extent);
    const Features normed = pass.norm(x, kGroupNormVectors);
    const Features queries = pass.linear(normed, x.channels, /*bias=*/true);
    const Features keys = pass.linear(normed, x.channels, /*bias=*/true);
    const Features values = pass.linear(normed, x.channels, /*bias=*/true);
    return pass.map(pass.linear(pass.attend(queries, keys.cells()), x.channels, /*bias=*/true), 2);
  }

  Features middle(ForwardPass& pass, const Features& given) const {
    Features x = residual(pass, given, given.channels);
    if (has_attention) x = attend(pass, x);
    return residual(pass, x, x.channels);
  }

  Features down_level(ForwardPass& pass, const Features& given, int64_t level) const {
    Features x = given;
    for (int64_t i = 0; i < blocks; ++i) x = residual(pass, x, widths[level]);
    return resamples(level) ? convolve(pass, x, x.channels, halved(x.extent, level)) : x;
  }

  Features up_level(ForwardPass& pass, const Features& given, int64_t level) const {
    Features x = given;
    for (int64_t i = 0; i <= blocks; ++i) x = residual(pass, x, widths[levels() - 1 - level]);
    if (!resamples(level)) return x;
    const Features larger = pass.reshape(x, x.channels, doubled(x.extent, level));
    // A video's first frame is enlarged apart, and joined to the others.
    return convolve(pass, is_video ? pass.map(larger) : larger, x.channels);
  }
};

/// Each level must have a block of the one type that is modelled.
void require_blocks(const Field& field, std::string_view type, int64_t usual, int64_t levels) {
  const auto items = field.list();
  if (items &&
      std::ranges::any_of(*items, [&](const Field& item) { return item.text() != type; })) {
    refuse_not_modelled(field, fmt::format("a block other than {}", quote(type)));
  } else if ((items ? std::ssize(*items) : usual) != levels) {
    refuse_not_modelled(field, "another number of blocks than `block_out_channels`");
  }
}

void read_kl_sizes(Section& config, AutoencoderKl& vae) {
  read_as_fields(config, vae,
                 {{"widths", "block_out_channels"},
                  {"blocks", "layers_per_block"},
                  {"channels", "latent_channels"},
                  {"in_channels", "in_channels"},
                  {"out_channels", "out_channels"},
                  {"attention", "mid_block_add_attention"}});
}

AutoencoderKl read_image_kl(Section& config) {
  AutoencoderKl vae;
  vae.widths = {64};
  vae.blocks = 1;
  vae.channels = 4;
  vae.tile = 32;
  read_kl_sizes(config, vae);
  read_as_fields(config, vae,
                 {{"quant_conv", "use_quant_conv"}, {"post_quant_conv", "use_post_quant_conv"}});
  if (const auto sides = config["sample_size"].one_or_more(); sides && !sides->empty()) {
    assign(vae.tile, sides->front().integer(1, limits::kSide));
  }
  const int64_t levels = std::ssize(vae.widths);
  vae.halvings = std::max<int64_t>(0, levels - 1);
  require_blocks(config["down_block_types"], "DownEncoderBlock2D", 1, levels);
  require_blocks(config["up_block_types"], "UpDecoderBlock2D", 1, levels);
  return vae;
}

AutoencoderKl read_video_kl(Section& config) {
  AutoencoderKl vae;
  vae.is_video = true;
  vae.tile = 256;
  read_kl_sizes(config, vae);
  const int64_t side = config["spatial_compression_ratio"].integer(1, limits::kPatch).value_or(8);
  vae.halvings = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(side))) - 1;
  const Field frames = config["temporal_compression_ratio"];
  if (frames.integer(1, limits::kPatch).value_or(4) != 4) {
    refuse_not_modelled(frames, "another stride than four frames");
  }
  const int64_t levels = std::ssize(vae.widths);
  require_blocks(config["down_block_types"], "HunyuanVideoDownBlock3D", 4, levels);
  require_blocks(config["up_block_types"], "HunyuanVideoUpBlock3D", 4, levels);
  return vae;
}

constexpr auto kKlClasses = std::to_array<CostedClass>({
    {"AutoencoderKL", costed_reader<read_image_kl>},
    {"AutoencoderKLHunyuanVideo", costed_reader<read_video_kl>},
});

const CostedFamilyOf<AutoencoderKl> autoencoder_kl_family(kKlClasses);

}  // namespace
}  // namespace meshwright
