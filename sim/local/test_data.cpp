#include "sim/local/test_data.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "planner/base/integers.h"
#include "planner/mesh/sampler.h"
#include "planner/mesh/wiring_values.h"
#include "planner/nn/media.h"
#include "planner/nn/parallel_config.h"

namespace meshwright {
namespace {

/// The finaliser of SplitMix64 (Steele, Lea and Flood), over a counter. Unlike `std::hash`, it
/// gives the same numbers on every platform.
uint64_t mix(uint64_t seed, uint64_t counter) {
  uint64_t z = seed + (counter + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

/// Evenly spread, with a mean of 0 and a deviation of 1.
double standard(uint64_t bits) {
  return std::numbers::sqrt3 * ((static_cast<double>(bits >> 40) + 0.5) * 0x1p-23 - 1);
}

uint64_t of_sample(Feed feed, const Draw& draw, int64_t index) {
  return mix(mix(mix(static_cast<uint64_t>(feed), draw.data_seed), draw.sample), index);
}

uint64_t of_noise(Feed feed, const Draw& draw, int64_t index) {
  return mix(mix(mix(~static_cast<uint64_t>(feed), draw.noise_seed), draw.nth), index);
}

constexpr int kTimesteps = 1000;

float timestep_of(const Draw& draw) {
  return static_cast<float>(1 + of_noise(Feed::timestep, draw, 0) % (kTimesteps - 1));
}

float time_feature(float timestep, int64_t feature, int64_t features) {
  const int64_t half = features / 2;
  if (feature >= 2 * half) return 0;
  const float angle =
      timestep * std::exp(-std::log(10'000.0F) * static_cast<float>(feature % half) /
                          static_cast<float>(half));
  return feature < half ? std::cos(angle) : std::sin(angle);
}

}  // namespace

Dataset::Dataset(const Job& job) : recipe_(job), mesh_(job.layout) {
  if (job.model.is_diffusion()) {
    video_tokens_ = video_tokens(job);
    patch_width_ = patch_width(job.model.backbone().latents());
  }
  if (!job.workload.masked_labels) return;
  const ParallelConfig parallel = parallel_config_of(job.layout);
  shards_.resize(job.workload.seq_len);
  for (int64_t shard = 0; shard < parallel.sp(); ++shard) {
    std::vector<int64_t> positions = indices_on(tokens_of(job, parallel, shard), mesh_, 0);
    std::erase_if(positions, [&](int64_t position) { return position >= job.workload.seq_len; });
    for (int64_t i = 0; i < std::ssize(positions); ++i) {
      shards_[positions[i]] = {shard, i, std::ssize(positions)};
    }
  }
}

Draw Dataset::draw_on(Rank rank, int64_t nth) const {
  const Wiring& wiring = recipe_.wiring;
  return {nth_sample(wiring, mesh_, rank, nth), value_on(wiring, Wired::data_seed, mesh_, rank),
          value_on(wiring, Wired::noise_seed, mesh_, rank), nth};
}

Draw Dataset::draw_of(int64_t sample) const {
  const Wiring& wiring = recipe_.wiring;
  Draw draw{sample, value_on(wiring, Wired::data_seed, mesh_, 0), 0, sample};
  for (Rank rank = 0; recipe_.model.is_diffusion() && rank < mesh_.world_size(); ++rank) {
    const int64_t ahead = sample - nth_sample(wiring, mesh_, rank, 0);
    const int64_t stride = value_on(wiring, Wired::data_world, mesh_, rank);
    if (ahead < 0 || ahead % stride != 0) continue;
    draw.noise_seed = value_on(wiring, Wired::noise_seed, mesh_, rank);
    draw.nth = ahead / stride;
    break;
  }
  return draw;
}

int64_t Dataset::id(Feed feed, const Draw& draw, int64_t position) const {
  if (feed == Feed::positions) return position;
  if (feed == Feed::corners) return corner_of(recipe_, position).row;
  if (feed == Feed::modality) {
    if (position < video_tokens_) return 0;
    return position < video_tokens_ + recipe_.workload.audio_len ? 1 : 2;
  }
  if (feed == Feed::labels && targets_at(draw, position) == 0) return kMaskedLabel;
  const int64_t index = feed == Feed::labels ? position + 1 : position;
  const auto token =
      static_cast<int64_t>(of_sample(Feed::tokens, draw, index) % recipe_.model.backbone().vocab());
  return feed == Feed::tokens ? input_token(recipe_, position, token) : token;
}

int64_t Dataset::targets_at(const Draw& draw, int64_t position) const {
  if (recipe_.model.is_diffusion()) {
    if (position < video_tokens_) return patch_width_;
    const bool is_audio = position < video_tokens_ + recipe_.workload.audio_len;
    return is_audio ? recipe_.model.backbone().latents().audio_dim : 0;
  }
  if (position >= recipe_.workload.seq_len) return 0;
  if (shards_.empty()) return 1;
  // A prompt at the start of each shard is masked, so the last position always counts. Only the
  // first shard of a step has none, and it grows from there, so however the samples are grouped,
  // two groups differ. Random lengths would now and then add up alike, and hide a mean of means.
  const auto [shard, index, length] = shards_[position];
  const int64_t batch = recipe_.workload.global_batch;
  const int64_t place = (draw.sample % batch + batch) % batch + shard;
  return index >= ceil_div((length - 1) * place, batch + mesh_[Group::sp].size() - 1) ? 1 : 0;
}

std::optional<int64_t> Dataset::element_of(int64_t position, int64_t feature) const {
  const bool is_video = position < video_tokens_;
  if (targets_at({}, position) == 0 || is_video != (feature < patch_width_)) return std::nullopt;
  const int64_t channels = recipe_.model.backbone().latents().channels;
  return is_video ? feature % channels * (patch_width_ / channels) + feature / channels : feature;
}

float Dataset::real(Feed feed, const Draw& draw, int64_t position, int64_t feature) const {
  const auto between = [&](double clean_weight, double noise_weight, int64_t at, int64_t element) {
    const double clean = standard(mix(of_sample(Feed::noised, draw, at), element));
    const double noise = standard(mix(of_noise(Feed::noised, draw, at), element));
    return static_cast<float>(clean_weight * clean + noise_weight * noise);
  };
  const auto noised = [&](int64_t at, int64_t element) {
    const double sigma = timestep_of(draw) / kTimesteps;
    return between(1 - sigma, sigma, at, element);
  };
  switch (feed) {
    case Feed::noised: return position < video_tokens_ ? noised(position, feature) : 0;
    case Feed::audio:
      return position < recipe_.workload.audio_len
                 ? noised(video_tokens_ + position, patch_width_ + feature)
                 : 0;
    case Feed::corner_weights: return static_cast<float>(corner_of(recipe_, position).weight);
    case Feed::pixels:
    case Feed::mel:
    case Feed::text:
    case Feed::pooled_text:
      // All samples have the same empty prompt.
      return static_cast<float>(
          standard(mix(of_sample(feed, draw.conditional ? draw : Draw{-1}, position), feature)));
    case Feed::timestep: return timestep_of(draw);
    case Feed::image_tokens:
    case Feed::condition:
      return static_cast<float>(standard(mix(of_sample(feed, draw, position), feature)));
    case Feed::time_features:
      // Text that is packed after the video and the audio has no noise.
      return time_feature(targets_at(draw, position) > 0 ? timestep_of(draw) : 0, feature,
                          recipe_.model.backbone().latents().freq_dim);
    case Feed::guidance: return kTimesteps;  // A scale of 1, as in fine-tuning.
    case Feed::guidance_features:
      return time_feature(kTimesteps, feature, recipe_.model.backbone().latents().freq_dim);
    default:
      const auto element = element_of(position, feature);
      if (!element) return 0;
      return feed == Feed::mask ? 1 : between(-1, 1, position, *element);
  }
}

void initial_weights(const Parameter& parameter, std::string_view name, int64_t first,
                     std::span<float> values) {
  const uint64_t seed = std::accumulate(name.begin(), name.end(), uint64_t{0}, mix);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] =
        static_cast<float>(parameter.mean + parameter.deviation * standard(mix(seed, first + i)));
  }
}

}  // namespace meshwright
