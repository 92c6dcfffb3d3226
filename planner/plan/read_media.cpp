#include "planner/plan/read_media.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/family.h"
#include "planner/nn/media.h"

namespace meshwright {
namespace {

constexpr int64_t kMostImages = 1024;
constexpr double kMostAudioSeconds = 1e5;

/// Null if the model has none. That is a fault of `field`.
const MediaStream* media_for(const Field& field, const Model& model, bool is_audio) {
  for (const auto& part : model.parts) {
    if (part->is_media() && part->media().is_audio == is_audio) return &part->media();
  }
  const std::string_view name = is_audio ? "audio" : "vision";
  field.reject(
      "input.value",
      fmt::format("`{}` is set, but {} has no part `{}`", field.key(), quote(model.name), name),
      fmt::format("remove it, or add `{}: {{family: {}}}` to `model`", name,
                  family_names(name).back()));
  return nullptr;
}

/// To the nearest whole tokens, as the processors of transformers resize an image.
Extent resized(const Field& field, const Extent& image, const MediaStream& media) {
  const int64_t side = media.patch * media.merge;
  const auto nearest = [&](int64_t pixels) {
    return side * std::max<int64_t>(
                      1, std::llrint(static_cast<double>(pixels) / static_cast<double>(side)));
  };
  const Extent whole{1, nearest(image[1]), nearest(image[2])};
  if (whole != image) {
    field.warn(
        "shape.image",
        fmt::format("a token is {0} × {0} pixels, so an image of {1} × {2} is resized to {3} × {4}",
                    side, image[1], image[2], whole[1], whole[2]),
        fmt::format("use a height of {} and a width of {}", whole[1], whole[2]));
  }
  return whole;
}

void read_images(Section& section, const std::optional<Extent>& image, Plan& plan) {
  const Field count = section["images"];
  const int64_t images = count.integer(0, kMostImages).value_or(image ? 1 : 0);
  if (images == 0 || !plan.model) return;
  if (plan.model->is_diffusion() && !count) return;
  const MediaStream* media = media_for(count ? count : section["image"], *plan.model, false);
  if (media == nullptr) return;
  if (image) {
    plan.workload.image = resized(section["image"], *image, *media);
    plan.workload.images = images;
  } else if (!section["image"]) {
    std::ignore = section.required("image", "{height: 768, width: 1024}");
  }
}

/// Returns whether the encoders' own tokens are within the limit.
bool check_own_tokens(Section& section, const Model& model, const Workload& workload) {
  return std::ranges::all_of(model.parts, [&](const auto& part) {
    if (!part->is_media()) return true;
    const MediaShape shape = media_shape(part->media(), workload);
    const int64_t tokens = shape.items * shape.own_tokens();
    if (tokens <= limits::kSeqLen) return true;
    section[part->media().is_audio ? "audio_seconds" : "image"].reject(
        "input.limit",
        fmt::format("a sample gives `{}` {}", part->name, format_count(tokens, "token")),
        fmt::format("use at most {}", format_count(limits::kSeqLen)));
    return false;
  });
}

void check_room(const Field& seq_len, const Model& model, const Workload& workload) {
  const int64_t least = least_seq_len(model, workload);
  if (workload.seq_len == 0 || workload.seq_len >= least) return;
  seq_len.reject(
      "input.value",
      fmt::format("`seq_len` is {}, but a sample's {} alone take {}", workload.seq_len,
                  workload.images > 0 ? "images" : "sounds", format_count(least, "token")),
      fmt::format("it counts those and the text: use more than {}", least));
}

}  // namespace

void read_media(Section& section, const std::optional<Extent>& image, Plan& plan) {
  Workload& workload = plan.workload;
  read_images(section, image, plan);
  const Field audio = section["audio_seconds"];
  const double seconds = audio.number(0, kMostAudioSeconds).value_or(0);
  if (seconds > 0 && plan.model && media_for(audio, *plan.model, true) != nullptr) {
    workload.audio_seconds = seconds;
  }
  if (const Field frozen = section["frozen"]; !frozen.is_off()) {
    workload.frozen = read_module_names(frozen, plan.model);
  }
  if (!plan.model) return;
  if (check_own_tokens(section, *plan.model, workload)) {
    check_room(section["seq_len"], *plan.model, workload);
  }
}

std::vector<std::string> read_module_names(const Field& field, const std::optional<Model>& model) {
  std::vector<std::string> modules;
  for (const Field& item : field.one_or_more().value_or(std::vector<Field>{})) {
    const auto name = item.text();
    if (!name) continue;
    const size_t before = modules.size();
    for (const auto& part : model ? model->parts : decltype(model->parts){}) {
      const auto aliases = architecture_of(*part).module_aliases();
      const auto found = aliases.find(name->substr(name->rfind('.') + 1));
      if (found != aliases.end())
        modules.insert(modules.end(), found->second.begin(), found->second.end());
    }
    if (modules.size() == before) modules.push_back(*name);
  }
  return modules;
}

}  // namespace meshwright
