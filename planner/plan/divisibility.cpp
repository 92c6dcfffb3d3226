#include "planner/plan/divisibility.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/integers.h"
#include "planner/base/quantity.h"
#include "planner/nn/parallel_config.h"

namespace meshwright {
namespace {

/// Fewer KV heads than ranks are copied; more are split.
bool kv_heads_fit(int64_t kv_heads, int64_t degree) {
  return kv_heads % degree == 0 || degree % kv_heads == 0;
}

/// The widths of the MLPs that `tp` splits: the dense one, and that of the shared experts.
std::vector<int64_t> mlp_widths(const Part& part) {
  const Experts& experts = part.experts;
  std::vector<int64_t> widths;
  if (experts.count == 0 || !part.dense_layers.empty()) widths.push_back(part.ffn);
  if (experts.count > 0 && experts.shared > 0) {
    widths.push_back(experts.ffn * (part.experts_by_head ? 1 : experts.shared));
  }
  return widths;
}

std::string working_tp(const Model& model) {
  const Part& part = model.backbone();
  int64_t common = part.heads;
  for (const auto& each : model.parts) {
    for (const SplitCount& split : each->split_counts()) common = std::gcd(common, split.count);
  }
  for (const int64_t width : mlp_widths(part)) common = std::gcd(common, width);
  std::vector<int64_t> degrees = divisors(common);
  std::erase_if(degrees, [&](int64_t tp) {
    return !kv_heads_fit(part.kv_heads, tp) || (!part.is_diffusion() && part.vocab() < tp);
  });
  return fmt::format("this model takes a `tp` of {}", fmt::join(degrees, ", "));
}

void check_tp(const Model& model, int64_t tp, Diagnostics& diagnostics) {
  const Part& part = model.backbone();
  const auto report = [&](std::string rule, std::string message) {
    diagnostics.push_back({std::move(rule), "layout.tp", std::move(message), working_tp(model)});
  };
  if (part.heads % tp != 0) {
    report("shape.heads", fmt::format("{} heads do not split over tp {}", part.heads, tp));
  } else if (!kv_heads_fit(part.kv_heads, tp)) {
    report("shape.kv_heads", fmt::format("{} KV heads can be neither split nor copied evenly over "
                                         "tp {}",
                                         part.kv_heads, tp));
  }
  for (const int64_t width : mlp_widths(part)) {
    if (width % tp == 0) continue;
    report("shape.ffn", fmt::format("an MLP of width {} does not split over tp {}", width, tp));
  }
  if (!part.is_diffusion() && part.vocab() < tp) {
    report("shape.vocab", fmt::format("a vocabulary of {} leaves some of tp {} without a token",
                                      part.vocab(), tp));
  }
}

/// Ulysses splits the heads that `tp` has left to each rank.
void check_ulysses(const Part& part, int64_t tp, int64_t ulysses, Diagnostics& diagnostics) {
  const int64_t heads = part.heads / tp;
  const int64_t kv_heads = ceil_div(part.kv_heads, tp);
  if (heads % ulysses == 0 && kv_heads_fit(kv_heads, ulysses)) return;
  std::vector<int64_t> degrees = divisors(heads);
  std::erase_if(degrees, [&](int64_t degree) { return !kv_heads_fit(kv_heads, degree); });
  diagnostics.push_back(
      {"shape.ulysses_heads", "layout.ulysses",
       fmt::format("{} heads and {} KV heads{} do not split over ulysses {}", heads, kv_heads,
                   tp > 1 ? fmt::format(" (left by tp {})", tp) : "", ulysses),
       fmt::format("use a `ulysses` of {}; or `sp_mode: uaa`, which pads the heads",
                   fmt::join(degrees, ", "))});
}

void check_split_count(const Model& model, const SplitCount& split, const Layout& layout,
                       Diagnostics& diagnostics) {
  const int64_t tp = layout.tp();
  const int64_t left = split.count / tp;
  if (split.count % tp != 0) {
    diagnostics.push_back(
        {"shape.heads", "layout.tp",
         fmt::format("{} {} do not split over tp {}", split.count, split.what, tp),
         working_tp(model)});
  } else if (split.over_ulysses && left % layout.ulysses() != 0) {
    diagnostics.push_back(
        {"shape.ulysses_heads", "layout.ulysses",
         fmt::format("{} {}{} do not split over ulysses {}", left, split.what,
                     tp > 1 ? fmt::format(" (left by tp {})", tp) : "", layout.ulysses()),
         fmt::format("use a `ulysses` of {}", fmt::join(divisors(left), ", "))});
  }
}

void check_experts(const Part& part, const Layout& layout, Diagnostics& diagnostics) {
  const Experts& experts = part.experts;
  const auto report = [&](std::string_view key, std::string message, std::string help) {
    diagnostics.push_back(
        {"shape.experts", fmt::format("layout.{}", key), std::move(message), std::move(help)});
  };
  if (experts.count == 0 || part.experts_by_head) {
    const bool is_dense = experts.count == 0;
    // Megatron's `etp` follows `tp`, whatever the model.
    const bool has_etp = layout.etp > 1 && (!is_dense || layout.etp != layout.tp());
    if (layout.ep == 1 && !has_etp) return;
    const std::string_view key = layout.ep > 1 ? "ep" : "etp";
    report(key,
           fmt::format("`{}` is {}, but this model {}", key, layout.ep > 1 ? layout.ep : layout.etp,
                       is_dense ? "has no experts" : "splits its experts by head"),
           fmt::format("remove `{}`{}", key,
                       is_dense ? "" : "; the heads go over `tp`, or else over `ulysses`"));
    return;
  }
  // vLLM gives its first ranks one expert more.
  if (experts.count % layout.ep != 0 && layout.framework != Framework::vllm) {
    report("ep", fmt::format("{} experts do not split over ep {}", experts.count, layout.ep),
           fmt::format("use an `ep` of {}", fmt::join(divisors(experts.count), ", ")));
  }
  if (experts.ffn % layout.etp != 0) {
    report("etp",
           fmt::format("an expert of width {} does not split over etp {}", experts.ffn, layout.etp),
           fmt::format("use `etp: {}`", std::gcd(experts.ffn, layout.etp)));
  }
}

SpMode token_mode(const std::optional<Model>& model, const Layout& layout) {
  return model && model->backbone().never_pads ? SpMode::uaa : layout.sp_mode;
}

/// The key from which the number of tokens comes.
std::string tokens_key(const std::optional<Model>& model) {
  return model && model->is_diffusion() ? "layout.sp_mode" : "workload.seq_len";
}

std::string other_length(const std::optional<Model>& model, int64_t tokens, int64_t multiple) {
  if (model && model->is_diffusion()) {
    return fmt::format("use {} whose tokens are a multiple of {}",
                       model->backbone().latents().is_image ? "an image" : "a video", multiple);
  }
  return fmt::format("use a `seq_len` that is a multiple of {}, such as {}", multiple,
                     round_up(tokens, multiple));
}

/// Whether every `sp` rank gets a share of the tokens that attention can work on.
bool check_sp(const std::optional<Model>& model, int64_t tokens, const Layout& layout,
              Diagnostics& diagnostics) {
  const SpMode mode = token_mode(model, layout);
  const int64_t ring = layout.ring();
  // Under a causal mask each member of a ring takes an early and a late piece, to even out the
  // work.
  const bool zigzag = ring > 1 && model && !model->is_diffusion();
  const int64_t pieces = zigzag ? 2 * ring : ring;
  const bool must_be_even = mode == SpMode::strict || (mode == SpMode::pad && ring > 1);
  const int64_t multiple = must_be_even ? std::lcm(pieces, layout.sp()) : pieces;

  if (tokens % pieces != 0) {
    diagnostics.push_back(
        {"shape.ring_tokens", tokens_key(model),
         fmt::format(fmt::runtime(zigzag ? "{} tokens do not split into two equal pieces for each "
                                           "member of ring {}"
                                         : "{} tokens leave the members of ring {} with different "
                                           "lengths"),
                     tokens, ring),
         fmt::format("{}; or move the ring's ranks to `ulysses`, with `sp_mode: uaa`",
                     other_length(model, tokens, multiple))});
  } else if (tokens % multiple != 0) {
    diagnostics.push_back(
        {"shape.tokens", tokens_key(model),
         fmt::format("{} tokens do not split over sp {}{}", tokens, layout.sp(),
                     mode == SpMode::pad ? ", and ring attention cannot mask padding" : ""),
         fmt::format("{}; or set `sp_mode: {}`", other_length(model, tokens, multiple),
                     ring > 1 ? "uaa" : "pad")});
  } else if (mode == SpMode::uaa && tokens < layout.sp()) {
    diagnostics.push_back(
        {"shape.tokens", tokens_key(model),
         fmt::format("{} tokens leave some of sp {} without one", tokens, layout.sp()),
         fmt::format("use an `sp` of {} or less", tokens)});
  } else {
    return true;
  }
  return false;
}

}  // namespace

void check_model_divides(const Model& model, const Layout& layout, Diagnostics& diagnostics) {
  const int64_t tp = layout.tp();
  const Part& part = model.backbone();
  check_tp(model, tp, diagnostics);
  if (layout.sp_mode != SpMode::uaa && part.heads % tp == 0 && kv_heads_fit(part.kv_heads, tp)) {
    check_ulysses(part, tp, layout.ulysses(), diagnostics);
  }
  check_experts(part, layout, diagnostics);
  if (layout.vae_parallel > layout.world_size()) {
    diagnostics.push_back(
        {"mesh.total", "layout.vae_parallel",
         fmt::format("`vae_parallel` is {}, but the layout has only {}", layout.vae_parallel,
                     format_count(layout.world_size(), "rank")),
         "it adds no ranks: lower it"});
  }
  for (const auto& each : model.parts) {
    for (const SplitCount& split : each->split_counts()) {
      check_split_count(model, split, layout, diagnostics);
    }
    each->check_layout(layout, diagnostics);
  }
}

bool tp_divides_shards(const std::optional<Model>& model, const Workload& workload,
                       const Layout& layout) {
  if (layout.tp() == 1) return true;
  const bool pads = token_mode(model, layout) == SpMode::pad;
  const int64_t tokens = pads ? round_up(workload.seq_len, layout.sp()) : workload.seq_len;
  return tokens % (layout.sp() * layout.tp()) == 0;
}

void check_tokens_divide(const std::optional<Model>& model, const Workload& workload,
                         const Layout& layout, Diagnostics& diagnostics) {
  const int64_t tokens = workload.seq_len;
  if (tokens == 0 || !check_sp(model, tokens, layout, diagnostics)) return;
  const bool is_joint = model && joint_tokens(model->backbone(), workload) > 0;
  if (is_joint && layout.tp() > 1 && layout.tp_sequence_parallel) {
    diagnostics.push_back(
        {"shape.tokens", "layout.tp_sequence_parallel",
         "`tp` cannot split a residual stream that has both the prompt and the patches",
         "set `tp_sequence_parallel: false`"});
    return;
  }
  if (!layout.tp_sequence_parallel || tp_divides_shards(model, workload, layout)) return;
  diagnostics.push_back(
      {"shape.tokens", tokens_key(model),
       fmt::format("{} tokens do not split over {}tp {}", tokens,
                   layout.sp() > 1 ? fmt::format("sp {} × ", layout.sp()) : "", layout.tp()),
       other_length(model, tokens, layout.sp() * layout.tp()) +
           (model && routes_tokens(*model) ? "" : "; or set `tp_sequence_parallel: false`")});
}

}  // namespace meshwright
