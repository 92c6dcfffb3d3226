#include "planner/models/transformer.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "planner/base/limits.h"

namespace meshwright {
namespace {

/// A video's rotary positions need a pair of features for each of its three axes.
constexpr int64_t kLeastVideoHeadDim = 6;

constexpr int64_t kTwinHidden = 16;
constexpr int64_t kTwinExperts = 8;
constexpr int64_t kTwinExpertGroups = 4;
constexpr int64_t kSquareWeights = int64_t{1} << 22;  // Of one projection, in all layers and ranks.

ModelField routing_field(Experts& experts) {
  const auto read = [&](const Field& field) {
    Section routing(field);
    assign(experts.scoring, routing["scoring"].choice(kNames<Scoring>));
    assign(experts.normalize, routing["normalize"].boolean());
    assign(experts.scale, routing["scale"].number(1e-6, 1e6));
    assign(experts.biased, routing["biased"].boolean());
    assign(experts.groups, routing["groups"].integer(1, limits::kExperts));
    if (experts.groups == 1) experts.top_groups = 1;
    assign(experts.top_groups, routing["top_groups"].integer(1, limits::kExperts));
    routing.reject_unknown_keys();
  };
  const auto write = [&] {
    return nlohmann::ordered_json{{"scoring", name_of(experts.scoring)},
                                  {"normalize", experts.normalize},
                                  {"scale", experts.scale},
                                  {"biased", experts.biased},
                                  {"groups", experts.groups},
                                  {"top_groups", experts.top_groups}};
  };
  return {"routing", read, write};
}

void complete_heads(const Field& field, const HeadRules& rules, Part& part) {
  if (part.kv_heads == 0) part.kv_heads = part.heads;
  if (part.heads % part.kv_heads != 0) {
    reject_sizes(field,
                 fmt::format("{} query heads cannot be shared equally among {} KV heads",
                             part.heads, part.kv_heads),
                 "make `kv_heads` a divisor of `heads`");
  } else if (part.kv_heads != part.heads && !rules.ungrouped.empty()) {
    reject_sizes(field,
                 fmt::format("{} has keys and values for each of its {} heads, not for {}",
                             rules.ungrouped, part.heads, part.kv_heads),
                 "remove `kv_heads`, or make it equal to `heads`");
  }

  if (part.head_dim == 0 && part.hidden % part.heads == 0) {
    part.head_dim = part.hidden / part.heads;
  }
  if (part.head_dim == 0 || (rules.fill_hidden && part.heads * part.head_dim != part.hidden)) {
    reject_sizes(
        field,
        fmt::format("a hidden size of {} does not split into {} heads{}", part.hidden, part.heads,
                    part.head_dim > 0 ? fmt::format(" of {}", part.head_dim) : ""),
        rules.fill_hidden ? "make `hidden` a multiple of `heads`, and leave out `head_dim`"
                          : "give `head_dim`, or make `hidden` a multiple of `heads`");
  }
}

void check_head_dim(const Field& field, const HeadRules& rules, const Part& part) {
  const int64_t size = part.head_dim;
  const std::string message = fmt::format("a head cannot be of size {}", size);
  if (size > limits::kHeads) {
    reject_sizes(field, message, fmt::format("give a `head_dim` of at most {}", limits::kHeads));
  } else if (rules.rotary && size % 2 != 0) {
    reject_sizes(field, message,
                 "rotary positions turn pairs of features: give an even `head_dim`");
  } else if (part.is_diffusion() && size < kLeastVideoHeadDim) {
    reject_sizes(
        field, message,
        fmt::format("frames, rows and columns each turn a pair of features: use at least {}",
                    kLeastVideoHeadDim));
  }
}

/// A group is scored by its two best experts.
void check_groups(const Field& field, const Experts& experts) {
  const int64_t group = experts.count / experts.groups;
  if (experts.count % experts.groups != 0 || group < 2) {
    reject_sizes(field,
                 fmt::format("{} do not make {} equal groups of two or more",
                             format_count(experts.count, "expert"), experts.groups),
                 "change `routing.groups`; with 1, any expert can be chosen");
  } else if (experts.top_groups > experts.groups || experts.top_groups * group < experts.top_k) {
    reject_sizes(field,
                 fmt::format("{} experts cannot be chosen from the best {} of {} groups of {}",
                             experts.top_k, experts.top_groups, experts.groups, group),
                 fmt::format("use a `routing.top_groups` from {} to {}",
                             ceil_div(experts.top_k, group), experts.groups));
  }
}

void complete_experts(const Field& field, Part& part) {
  Experts& experts = part.experts;
  if (experts.count == 0) {
    experts = {};
    part.dense_layers.clear();
    return;
  }
  if (experts.ffn == 0) experts.ffn = part.ffn;
  if (experts.top_k > experts.count) {
    reject_sizes(field,
                 fmt::format("a token cannot go to {} of {}", experts.top_k,
                             format_count(experts.count, "expert")),
                 "make `top_k` at most `experts`");
  } else if (experts.groups > 1 || experts.top_groups > 1) {
    check_groups(field, experts);
  }
  if (part.hidden % experts.heads != 0) {
    reject_sizes(field,
                 fmt::format("a hidden size of {} does not split into {} expert heads", part.hidden,
                             experts.heads),
                 "make `expert_heads` a divisor of `hidden`");
  }
  if ((experts.count + experts.shared) * experts.ffn > limits::kExpertWidths) {
    field.reject(
        "input.limit",
        fmt::format("{} experts of width {} are more than Meshwright handles",
                    experts.count + experts.shared, experts.ffn),
        fmt::format("keep their product at {} or less", format_count(limits::kExpertWidths)));
  }
}

void thin_experts(const Layout& layout, Part& part) {
  Experts& experts = part.experts;
  cap(experts.ffn, in_parts(8, std::lcm(layout.tp(), layout.etp)));

  const int64_t groups = std::min(experts.groups, kTwinExpertGroups);
  const int64_t count = round_up(in_parts(kTwinExperts, layout.ep), std::lcm(layout.ep, groups));
  if (count >= experts.count) return;
  experts.count = count;
  cap(experts.top_groups, experts.top_groups < experts.groups ? groups / 2 : groups);
  experts.groups = groups;
}

}  // namespace

ModelFields transformer_fields(Part& part) {
  return {size_field("layers", part.layers, limits::kLayers, {.example = "32"}),
          size_field("hidden", part.hidden, limits::kHidden, {.example = "4096"}),
          size_field("heads", part.heads, limits::kHeads, {.example = "32"}),
          size_field("kv_heads", part.kv_heads, limits::kHeads),
          size_field("head_dim", part.head_dim, limits::kHeads),
          size_field("ffn", part.ffn, limits::kFfn, {.example = "14336"}),
          number_field("norm_eps", part.norm_eps, 1e-30, 1)};
}

ModelFields expert_fields(Part& part) {
  Experts& experts = part.experts;
  ModelFields details{
      size_field("top_k", experts.top_k, limits::kExperts, {.twin = 2, .example = "2"}),
      size_field("expert_ffn", experts.ffn, limits::kFfn),
      size_field("shared_experts", experts.shared, limits::kExperts, {.least = 0}),
      routing_field(experts), layers_field("dense_layers", part.dense_layers, part.layers)};
  if (part.experts_by_head)
    details.push_back(size_field("expert_heads", experts.heads, limits::kHeads));
  for (ModelField& field : details) field.needs_experts = true;
  return ModelFields{size_field("experts", experts.count, limits::kExperts, {.least = 0})} +
         details;
}

// A twin's widths are all unlike, so that one cannot pass for another.
ModelFields video_fields(LatentStream& latents) {
  return {size_field("channels", latents.channels, limits::kChannels, {.twin = 3}),
          size_field("text_dim", latents.text_dim, limits::kHidden, {.twin = 7}),
          size_field("freq_dim", latents.freq_dim, limits::kHidden, {.least = 2, .twin = 10}),
          extent_field("patch", latents.patch, limits::kPatch),
          extent_field("vae_stride", latents.vae_stride, limits::kPatch),
          size_field("text_len", latents.text_len, limits::kSeqLen)};
}

void complete_transformer(const Field& field, const HeadRules& rules, Part& part) {
  number_layers(part.layers, part.dense_layers);
  complete_heads(field, rules, part);
  if (part.head_dim > 0) check_head_dim(field, rules, part);
  complete_experts(field, part);
  if (part.is_diffusion() && part.latents().freq_dim % 2 != 0) {
    reject_sizes(field, fmt::format("a timestep cannot have {} features", part.latents().freq_dim),
                 "each frequency has a cosine and a sine: give an even `freq_dim`");
  }
}

void reject_sizes(const Field& field, std::string message, std::string help) {
  field.reject("input.value", std::move(message), std::move(help));
}

int64_t in_parts(int64_t width, int64_t parts) {
  return parts * std::max<int64_t>(2, ceil_div(width, parts));
}

void narrow_transformer(const Layout& layout, bool fill_hidden, Part& part) {
  const int64_t of_heads = part.heads * part.head_dim;
  const int64_t matrices = part.layers * layout.dp() * layout.cfg() * layout.sp();
  const bool fills = fill_hidden && of_heads * of_heads <= kSquareWeights / matrices;
  cap(part.hidden, fills ? of_heads : in_parts(kTwinHidden, part.experts.heads));
  cap(part.ffn, in_parts(kTwinHidden + 8, layout.tp()));
  if (part.experts.count > 0) thin_experts(layout, part);
}

}  // namespace meshwright
