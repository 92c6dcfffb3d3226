#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "planner/base/limits.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

/// A video's rotary positions need a pair of features for each of its three axes.
constexpr int64_t kLeastVideoHeadDim = 6;

void refuse(const Field& field, std::string message, std::string help) {
  field.reject("input.value", std::move(message), std::move(help));
}

/// Counts negative numbers from the end, and drops what a smaller `layers` has cut off.
void number_layers(int64_t depth, std::vector<int64_t>& layers) {
  std::set<int64_t> kept;
  for (const int64_t layer : layers) {
    if (layer >= -depth && layer < depth) kept.insert(layer < 0 ? depth + layer : layer);
  }
  layers.assign(kept.begin(), kept.end());
}

void complete_heads(const Field& field, Model& model) {
  if (model.kv_heads == 0) model.kv_heads = model.heads;
  if (model.heads % model.kv_heads != 0) {
    refuse(field,
           fmt::format("{} query heads cannot be shared equally among {} KV heads", model.heads,
                       model.kv_heads),
           "make `kv_heads` a divisor of `heads`");
  } else if (model.kv_heads != model.heads &&
             (model.family == Family::wan || model.latent_attention)) {
    refuse(field,
           fmt::format("{} has keys and values for each of its {} heads, not for {}",
                       model.latent_attention ? "latent attention" : "Wan", model.heads,
                       model.kv_heads),
           "remove `kv_heads`, or make it equal to `heads`");
  }

  if (model.head_dim == 0 && model.hidden % model.heads == 0) {
    model.head_dim = model.hidden / model.heads;
  }
  const bool is_wan = model.family == Family::wan;
  if (model.head_dim == 0 || (is_wan && model.heads * model.head_dim != model.hidden)) {
    refuse(
        field,
        fmt::format("a hidden size of {} does not split into {} heads{}", model.hidden, model.heads,
                    model.head_dim > 0 ? fmt::format(" of {}", model.head_dim) : ""),
        is_wan ? "make `hidden` a multiple of `heads`, and leave out `head_dim`"
               : "give `head_dim`, or make `hidden` a multiple of `heads`");
  }
}

void check_head_dim(const Field& field, const Model& model) {
  const int64_t size = model.head_dim;
  const bool all_rotated = model.family == Family::gpt ? model.rotary : !model.latent_attention;
  const std::string message = fmt::format("a head cannot be of size {}", size);
  if (size > limits::kHeads) {
    refuse(field, message, fmt::format("give a `head_dim` of at most {}", limits::kHeads));
  } else if (all_rotated && size % 2 != 0) {
    refuse(field, message, "rotary positions turn pairs of features: give an even `head_dim`");
  } else if (model.is_diffusion() && size < kLeastVideoHeadDim) {
    refuse(field, message,
           fmt::format("frames, rows and columns each turn a pair of features: use at least {}",
                       kLeastVideoHeadDim));
  }
}

void check_latent_attention(const Field& field, const Model& model, const LatentAttention& latent) {
  if (latent.rope_dim % 2 != 0 || latent.rope_dim >= model.head_dim) {
    refuse(
        field,
        fmt::format("{} of a head's {} features cannot be rotary", latent.rope_dim, model.head_dim),
        "make `latent_attention.rope_dim` even and smaller than `head_dim`, which includes it");
  }
  if (model.qk_norm || model.qkv_bias || model.out_bias) {
    refuse(field, "latent attention has norms of its own, and no biases",
           "turn off `qk_norm`, `qkv_bias` and `out_bias`, or write `latent_attention: off`");
  }
}

/// A group is scored by its two best experts.
void check_groups(const Field& field, const Experts& experts) {
  const int64_t group = experts.count / experts.groups;
  if (experts.count % experts.groups != 0 || group < 2) {
    refuse(field,
           fmt::format("{} do not make {} equal groups of two or more",
                       format_count(experts.count, "expert"), experts.groups),
           "change `routing.groups`; with 1, any expert can be chosen");
  } else if (experts.top_groups > experts.groups || experts.top_groups * group < experts.top_k) {
    refuse(field,
           fmt::format("{} experts cannot be chosen from the best {} of {} groups of {}",
                       experts.top_k, experts.top_groups, experts.groups, group),
           fmt::format("use a `routing.top_groups` from {} to {}", ceil_div(experts.top_k, group),
                       experts.groups));
  }
}

void complete_experts(const Field& field, Model& model) {
  Experts& experts = model.experts;
  if (experts.count == 0) {
    experts = {};
    model.dense_layers.clear();
    return;
  }
  if (experts.ffn == 0) experts.ffn = model.ffn;
  if (experts.top_k > experts.count) {
    refuse(field,
           fmt::format("a token cannot go to {} of {}", experts.top_k,
                       format_count(experts.count, "expert")),
           "make `top_k` at most `experts`");
  } else if (experts.groups > 1 || experts.top_groups > 1) {
    check_groups(field, experts);
  }
  if (model.hidden % experts.heads != 0) {
    refuse(field,
           fmt::format("a hidden size of {} does not split into {} expert heads", model.hidden,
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

}  // namespace

void complete_model(const Field& field, Model& model) {
  number_layers(model.layers, model.dense_layers);
  number_layers(model.layers, model.modal_layers);
  // A size that is still 0 has been reported.
  if (model.heads == 0 || model.hidden == 0) return;
  complete_heads(field, model);
  if (model.head_dim > 0) check_head_dim(field, model);
  if (model.head_dim > 0 && model.latent_attention) {
    check_latent_attention(field, model, *model.latent_attention);
  }
  complete_experts(field, model);
  if (model.diffusion.freq_dim % 2 != 0) {
    refuse(field, fmt::format("a timestep cannot have {} features", model.diffusion.freq_dim),
           "each frequency has a cosine and a sine: give an even `freq_dim`");
  }
}

}  // namespace meshwright
