// A mean of means is the mean only if each is over equally many terms.

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/nn/parallel_config.h"
#include "sim/rules/wiring_rules.h"

namespace meshwright {
namespace {

/// The terms that a member of `Group::sequence` has in one sample's loss. Padding and text have
/// none.
int64_t targets_of(const Job& job, const ParallelConfig& parallel, int64_t member) {
  const auto within = [&](int64_t begin, int64_t end) {
    int64_t tokens = 0;
    for (const Slice& run : tokens_of(job, parallel, member)) {
      const int64_t first = run.offset.largest();
      tokens +=
          std::clamp(first + run.length.largest(), begin, end) - std::clamp(first, begin, end);
    }
    return tokens;
  };
  if (!job.model.is_diffusion()) return within(0, job.workload.seq_len);
  const LatentStream& latents = job.model.backbone().latents();
  const int64_t video = video_tokens(job);
  return within(0, video) * patch_width(latents) +
         within(video, video + job.workload.audio_len) * latents.audio_dim;
}

std::optional<Diagnostic> check_masked_labels(const WiredLayout& subject) {
  if (!subject.plan.workload.masked_labels) return std::nullopt;
  const bool is_local = subject.wiring().loss == LossMode::local_mean;
  const Grouping& group = subject.mesh[is_local ? Group::dp_sp : Group::dp];
  if (group.size() > 1) {
    const std::vector pair{group.member(0, 0), group.member(0, 1)};
    return Diagnostic{.message = fmt::format("ranks {} and {} have different numbers of labels",
                                             pair[0], pair[1]),
                      .ranks = pair};
  }
  if (subject.layout.num_micro_batches == 1) return std::nullopt;
  return Diagnostic{.message = "micro-batches 0 and 1 have different numbers of labels"};
}

std::optional<Diagnostic> check_uneven_shards(const WiredLayout& subject) {
  if (subject.wiring().loss != LossMode::local_mean || subject.program == nullptr) {
    return std::nullopt;
  }
  const Job job = subject.job();
  const ParallelConfig parallel = parallel_config_of(job.layout);
  const int64_t first = targets_of(job, parallel, 0);
  for (int64_t member = 1; member < parallel.sp(); ++member) {
    const int64_t other = targets_of(job, parallel, member);
    if (other == first) continue;
    const Grouping& sequence = subject.mesh[Group::sequence];
    const std::vector pair{sequence.member(0, 0), sequence.member(0, member)};
    return Diagnostic{
        .message = fmt::format("ranks {} and {} hold {} and {} terms of a sample's loss", pair[0],
                               pair[1], format_count(first), format_count(other)),
        .ranks = pair};
  }
  return std::nullopt;
}

}  // namespace

void check_loss_mean(const WiredLayout& subject, Diagnostics& diagnostics) {
  if (subject.wiring().loss == LossMode::global_mean) return;
  auto fault = check_masked_labels(subject);
  if (!fault) fault = check_uneven_shards(subject);
  if (!fault) return;
  fault->rule = "gradient.mean_of_means";
  fault->key = "wiring.loss";
  fault->message += ", but their means count equally";
  fault->help =
      "sum the losses and divide by the valid tokens of the whole step (`loss: global_mean`), with "
      "gradients summed and not averaged";
  diagnostics.push_back(*fault);
}

}  // namespace meshwright
