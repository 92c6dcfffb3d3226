#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/integers.h"
#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/family.h"
#include "planner/plan/read_media.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

/// In the order of `DType`: the short names, then PyTorch's.
constexpr auto kDTypeNames = names("bf16", "fp16", "fp32", "bfloat16", "float16", "float32");

/// Refuses those of `keys` that are written and not switched off.
void reject_keys(Section& section, std::span<const std::string_view> keys, std::string_view why,
                 const std::string& help) {
  for (const std::string_view key : keys) {
    if (const Field field = section[key]; field && !field.is_off()) {
      field.reject("input.value", fmt::format("`{}` is set, but {}", field.key(), why), help);
    }
  }
}

std::optional<Lora> read_lora(const Field& field, const std::optional<Model>& model) {
  if (!field || field.is_off()) return std::nullopt;
  Section section(field);
  Lora lora;
  assign(lora.rank, section.required("rank", "16").integer(1, limits::kLoraRank));
  const Field targets = section["targets"];
  if (const auto items = targets.is_list() ? targets.list() : std::nullopt;
      items && items->empty()) {
    targets.reject("input.value", "with no targets, there is nothing to train",
                   "name modules, as in `[q_proj, v_proj]`, or remove `targets` to adapt them all");
  }
  lora.targets = read_module_names(targets, model);
  lora.also_train = read_module_names(section["also_train"], model);
  // PEFT's name for the default.
  if (std::ranges::count(lora.targets, "all-linear") > 0) lora.targets.clear();
  section.reject_unknown_keys();
  return lora;
}

/// An image is a video of one frame.
std::optional<Extent> read_pixels(const Field& field, bool has_frames) {
  if (!field) return std::nullopt;
  Section section(field);
  const auto frames = has_frames ? section.required("frames", "81").integer(1, limits::kSide) : 1;
  const auto height = section.required("height", "720").integer(1, limits::kSide);
  const auto width = section.required("width", "1280").integer(1, limits::kSide);
  section.reject_unknown_keys();
  if (!frames || !height || !width) return std::nullopt;
  return Extent{*frames, *height, *width};
}

/// The VAE is causal in time: the first frame has a latent frame to itself.
std::optional<Extent> encode(const Field& field, const Extent& video, const LatentStream& latents) {
  const auto [frames, height, width] = video;
  const Extent& stride = latents.vae_stride;
  const int64_t rows = stride[1] * latents.patch[1];
  const int64_t columns = stride[2] * latents.patch[2];
  if (height % rows != 0 || width % columns != 0) {
    field.reject("input.value",
                 fmt::format("a frame of {} × {} pixels does not split into tokens of {} × {}",
                             height, width, rows, columns),
                 fmt::format("use a height of {} and a width of {}", round_up(height, rows),
                             round_up(width, columns)));
    return std::nullopt;
  }
  if (const int64_t spare = (frames - 1) % stride[0]; spare > 0) {
    field.warn("shape.frames",
               fmt::format("the VAE takes one frame and then {} at a time, so {} of the {} count",
                           stride[0], frames - spare, frames),
               fmt::format("use {} or {} frames", frames - spare, frames - spare + stride[0]));
  }
  return Extent{(frames - 1) / stride[0] + 1, height / stride[1], width / stride[2]};
}

/// `source` is the key that gave the latent. A `seq_len` beside it must be its number of patches.
void set_latent(const Field& source, const Extent& latent, const LatentStream& latents,
                Workload& workload) {
  const Extent& patch = latents.patch;
  Extent whole{};
  std::ranges::transform(latent, patch, whole.begin(), round_up);
  if (latents.is_image) whole[0] = 1;
  if (whole != latent) {
    source.reject("input.value",
                  fmt::format("a latent of {} does not split into patches of {}",
                              fmt::join(latent, " × "), fmt::join(patch, " × ")),
                  fmt::format("use `latent: [{}]`", fmt::join(whole, ", ")));
    return;
  }
  workload.latent = latent;
  const auto [frames, rows, columns] = patch_grid(latents, workload);
  if (workload.seq_len > 0 && workload.seq_len != frames * rows * columns) {
    source.reject("input.value",
                  fmt::format("`{}` gives {} patches, but `seq_len` is {}", source.key(),
                              frames * rows * columns, workload.seq_len),
                  "remove one of the two");
  }
  workload.seq_len = diffusion_tokens(latents, workload);
}

void read_diffusion_sizes(Section& section, const std::optional<Extent>& image,
                          const std::optional<Model>& model, Workload& workload) {
  auto latent = read_extent(section["latent"], limits::kSide);
  const auto video = read_pixels(section["video"], /*has_frames=*/true);
  if (model && model->is_diffusion()) {
    workload.text_len = model->backbone().latents().text_len;
    workload.audio_len = model->backbone().latents().audio_len;
  }
  assign(workload.text_len, section["text_len"].integer(1, limits::kSeqLen));
  assign(workload.audio_len, section["audio_len"].integer(0, limits::kSeqLen));
  if (latent && (video || image)) {
    reject_keys(section, names("video", "image"), "so is `latent`", "remove one of the two");
    return;
  }
  if (!model || !model->is_diffusion()) return;

  const LatentStream& latents = model->backbone().latents();
  const std::string_view key = latents.is_image ? "image" : "video";
  reject_keys(section, names(latents.is_image ? "video" : "image"),
              fmt::format("{} makes {}s", quote(model->name), key), fmt::format("give `{}`", key));
  const auto& pixels = latents.is_image ? image : video;
  const Field source = section[pixels ? key : latent ? "latent" : "seq_len"];
  if (pixels) latent = encode(source, *pixels, latents);
  if (latent) {
    set_latent(source, *latent, latents, workload);
  } else if (workload.seq_len > 0) {
    set_patches(latents, workload.seq_len, workload);
  }
  if (workload.seq_len > limits::kSeqLen) {
    source.reject("input.limit",
                  fmt::format("a sample has {}", format_count(workload.seq_len, "token")),
                  fmt::format("use at most {}", format_count(limits::kSeqLen)));
  }
}

void reject_meaningless_keys(Section& section, const Plan& plan) {
  if (!plan.workload.generates()) {
    reject_keys(section, names("output_len"), "this job generates no tokens",
                "remove it, or write `kind: generate` to serve a language model");
  }
  if (!plan.workload.trains()) {
    reject_keys(section, names("tokens", "document_len"), "this job does not train", "remove it");
  }
  if (plan.workload.generates()) {
    reject_keys(section, names("guidance", "steps"), "this job serves a language model",
                "remove it; `output_len` gives the tokens of an answer");
    reject_keys(section, names("clip_norm", "lora", "masked_labels"), "serving trains nothing",
                "remove it; an adapter that is merged into the weights costs nothing");
  } else if (plan.workload.trains()) {
    reject_keys(section, names("guidance", "steps"), "a training step does not sample",
                "remove it, or write `kind: denoise` for a diffusion model");
  } else {
    reject_keys(section, names("clip_norm", "lora"), "a denoising step trains nothing",
                "remove it; an adapter that is merged into the weights costs nothing");
  }
  if (!plan.model) return;
  const std::string& name = plan.model->name;
  if (plan.model->is_diffusion()) {
    if (plan.workload.generates()) {
      section["kind"].reject(
          "input.value",
          fmt::format("{} is a diffusion model, and generates no tokens", quote(name)),
          "use `kind: denoise`, or a language model");
    }
    reject_keys(section, names("masked_labels"), "a diffusion model has no labels", "remove it");
    if (plan.workload.trains()) {
      reject_keys(section, names("document_len"), "a diffusion model packs no documents",
                  "remove it");
    }
    if (plan.model->backbone().latents().audio_dim == 0 && plan.workload.audio_len > 0) {
      reject_keys(section, names("audio_len"), fmt::format("{} has no audio", quote(name)),
                  "remove it");
    }
    return;
  }
  reject_keys(section, names("latent", "video", "text_len", "audio_len"),
              fmt::format("{} is a language model", quote(name)), "give `seq_len` alone");
  if (plan.workload.generates() && part_keys(plan.model->backbone()).value("mtp_layers", 0) > 0) {
    section["kind"].reject(
        "input.unsupported",
        fmt::format("{} has `mtp_layers`, and speculative decoding is not modelled", quote(name)),
        "remove `mtp_layers`; a server without it does not load those layers");
  }
  if (plan.workload.kind == StepKind::denoise) {
    section["kind"].reject("input.value",
                           fmt::format("{} is a language model, and cannot denoise", quote(name)),
                           "use `kind: train` or `kind: generate`, or a diffusion model");
  }
}

}  // namespace

void read_workload(const Field& field, Plan& plan) {
  Section section(field);
  Workload& workload = plan.workload;
  const auto kind = section["kind"].choice(kNames<StepKind>);
  assign(workload.kind, kind);
  assign(workload.global_batch, section["global_batch"].integer(1, limits::kBatch));
  assign(workload.seq_len, section["seq_len"].integer(1, limits::kSeqLen));
  assign(workload.output_len, section["output_len"].integer(1, limits::kSeqLen));
  assign(workload.document_len, section["document_len"].integer(1, limits::kSeqLen));
  assign(workload.total_tokens, section["tokens"].number(1, 1e18));
  assign(workload.samples, section["samples"].integer(1, limits::kSamples));
  if (const auto index = section["dtype"].choice(kDTypeNames)) {
    workload.dtype = static_cast<DType>(*index % (kDTypeNames.size() / 2));
  }
  assign(workload.extra_memory, section["extra_memory"].quantity(Dimension::bytes, 0));
  assign(workload.masked_labels, section["masked_labels"].boolean());
  if (const Field clip = section["clip_norm"]; !clip.is_off()) {
    workload.clip_norm = clip.number(1e-9, 1e9);
  }
  workload.lora = read_lora(section["lora"], plan.model);
  assign(workload.hidden_dropout, section["hidden_dropout"].number(0, 1));
  assign(workload.attention_dropout, section["attention_dropout"].number(0, 1));
  assign(workload.guidance, section["guidance"].boolean());
  assign(workload.steps, section["steps"].integer(1, limits::kSamplingSteps));
  const auto image = read_pixels(section["image"], /*has_frames=*/false);
  read_diffusion_sizes(section, image, plan.model, workload);
  read_media(section, image, plan);
  section.reject_unknown_keys();

  // After a slip in `kind`, these would only mislead.
  if (kind || !section["kind"]) reject_meaningless_keys(section, plan);
  if (!plan.model) return;
  plan.model = with_backbone(*plan.model, [&](Architecture& part) {
    part.fit(section["seq_len"], workload.seq_len + workload.output_len, plan.model->name);
  });
}

}  // namespace meshwright
