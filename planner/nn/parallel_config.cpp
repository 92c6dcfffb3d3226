#include "planner/nn/parallel_config.h"

#include <algorithm>

#include "planner/base/integers.h"

namespace meshwright {

namespace {

/// vLLM-Omni 0.30 leaves `split_text_embed_in_sp` off. xDiT pads with zeros that attention then
/// sees, which changes the result a little; we mask them.
PromptSplit prompt_split_of(const Layout& layout) {
  if (layout.sp() == 1) return PromptSplit::if_even;
  if (layout.framework == Framework::vllm_omni) return PromptSplit::never;
  const bool pads = layout.framework == Framework::xdit || layout.sp_mode == SpMode::pad;
  return pads ? PromptSplit::padded : PromptSplit::if_even;
}

}  // namespace

ParallelConfig parallel_config_of(const Layout& layout) {
  return {layout.micro_batch_size,
          layout.cfg(),
          layout.ring(),
          layout.ulysses(),
          layout.tp(),
          layout.ep,
          layout.etp,
          layout.tp_sequence_parallel && layout.tp() > 1,
          layout.sp() > 1 ? layout.sp_mode : SpMode::strict,
          layout.hsdp_ignore,
          prompt_split_of(layout)};
}

int64_t padded_length(const Recipe& recipe, const ParallelConfig& parallel) {
  const int64_t length = recipe.workload.seq_len;
  const bool pads = parallel.sp_mode == SpMode::pad && !recipe.model.backbone().never_pads;
  return pads ? round_up(length, parallel.sp()) : length;
}

Runs tokens_of(const Recipe& recipe, const ParallelConfig& parallel, int64_t member) {
  if (recipe.workload.cached > 0) return {{recipe.workload.cached, recipe.workload.seq_len}};
  const int64_t part = padded_length(recipe, parallel) / parallel.ring;
  const int64_t in_ring = member / parallel.ulysses;
  const auto start_of = [&](int64_t i) {
    return i * (part / parallel.ulysses) + std::min(i, part % parallel.ulysses);
  };
  const int64_t begin = start_of(member % parallel.ulysses);
  const int64_t end = start_of(member % parallel.ulysses + 1);
  if (parallel.ring == 1 || recipe.model.is_diffusion())
    return {{in_ring * part + begin, end - begin}};

  const int64_t half = part / 2;
  const int64_t cut = std::clamp(half, begin, end);
  return {{in_ring * half + begin, cut - begin},
          {(2 * parallel.ring - 1 - in_ring) * half + cut - half, end - cut}};
}

Runs own_tokens(const Recipe& recipe, const ParallelConfig& parallel) {
  std::vector<Runs> members;
  members.reserve(parallel.sp());
  for (int64_t i = 0; i < parallel.sp(); ++i) members.push_back(tokens_of(recipe, parallel, i));
  Runs runs;
  for (size_t run = 0; run < members.front().size(); ++run) {
    const auto local = [&](LocalInt Slice::* field) {
      return LocalInt(Group::sequence, parallel.sp(),
                      [&](int64_t i) { return (members[i][run].*field).largest(); });
    };
    runs.push_back({local(&Slice::offset), local(&Slice::length)});
  }
  return runs;
}

int64_t video_tokens(const Recipe& recipe) {
  const auto [frames, rows, columns] =
      patch_grid(recipe.model.backbone().latents(), recipe.workload);
  return frames * rows * columns;
}

int64_t joint_tokens(const Part& part, const Workload& workload) {
  return part.is_diffusion() && part.latents().prompt == Prompt::joint ? workload.text_len : 0;
}

bool keeps_prompt_whole(const Part& part, const Workload& workload,
                        const ParallelConfig& parallel) {
  const int64_t tokens = joint_tokens(part, workload);
  if (tokens == 0) return false;
  if (parallel.prompt_split == PromptSplit::never) return true;
  const bool pads = parallel.prompt_split == PromptSplit::padded && part.latents().pads_prompt;
  return !pads && tokens % parallel.sp() != 0;
}

int64_t prompt_share(const Part& part, const Workload& workload, const ParallelConfig& parallel) {
  const int64_t tokens = joint_tokens(part, workload);
  return keeps_prompt_whole(part, workload, parallel) ? tokens : ceil_div(tokens, parallel.sp());
}

Slice own_prompt_tokens(const Part& part, const Workload& workload,
                        const ParallelConfig& parallel) {
  const int64_t share = prompt_share(part, workload, parallel);
  if (keeps_prompt_whole(part, workload, parallel)) return {0, share};
  return split_evenly(share * parallel.sp(), Group::sequence, parallel.sp());
}

double targets_per_sample(const Recipe& recipe) {
  if (!recipe.model.is_diffusion()) return static_cast<double>(recipe.workload.seq_len);
  const LatentStream& latents = recipe.model.backbone().latents();
  return static_cast<double>(video_tokens(recipe) * patch_width(latents) +
                             recipe.workload.audio_len * latents.audio_dim);
}

Owners owners_of_experts(const Part& part, const ParallelConfig& parallel) {
  if (part.experts.count == 0) return Owners::dense;
  if (!part.experts_by_head) return Owners::experts;
  return parallel.tp > 1 ? Owners::dense : Owners::heads;
}

}  // namespace meshwright
