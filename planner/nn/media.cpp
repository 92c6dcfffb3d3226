#include "planner/nn/media.h"

#include <algorithm>
#include <cmath>

#include "planner/base/integers.h"

namespace meshwright {
namespace {

MediaShape audio_shape(const MediaStream& media, double seconds) {
  constexpr double kRounding =
      1e-6;  // 1.1 s are 110 frames, though their product is a little more.
  const auto frames = static_cast<int64_t>(std::ceil(seconds * kFramesPerSecond - kRounding));
  const int64_t length = ceil_div(frames, media.patch);
  const int64_t each =
      media.chunk > 0 ? media.chunk : round_up(std::max<int64_t>(1, length), media.merge);
  return {ceil_div(length, each), 1, each, each / media.merge};
}

/// One of the two lines of a table between which `place` of `count` lies.
Corner line_of(int64_t place, int64_t count, int64_t lines, bool is_later) {
  const int64_t steps = std::max<int64_t>(1, count - 1);
  const int64_t line = place * (lines - 1) / steps;
  const double beyond =
      static_cast<double>(place * (lines - 1) % steps) / static_cast<double>(steps);
  return is_later ? Corner{std::min(line + 1, lines - 1), beyond} : Corner{line, 1 - beyond};
}

std::vector<Placeholders> placed_from(int64_t first, const Model& model, const Workload& workload) {
  std::vector<Placeholders> all;
  for (const auto& part : model.parts) {
    if (!part->is_media()) continue;
    const MediaShape shape = media_shape(part->media(), workload);
    if (shape.items == 0) continue;
    all.push_back({part.get(), shape, first, shape.tokens + (part->media().is_audio ? 0 : 1)});
    first = all.back().end();
  }
  return all;
}

/// The workload must have some.
Placeholders images_of(const Recipe& recipe) {
  const std::vector<Placeholders> all = placeholders_of(recipe.model, recipe.workload);
  return all.at(all.front().encoder->media().is_audio ? 1 : 0);
}

}  // namespace

MediaShape media_shape(const MediaStream& media, const Workload& workload) {
  if (media.is_audio) return audio_shape(media, workload.audio_seconds);
  if (workload.images == 0) return {0, media.merge, media.merge, 1};
  const int64_t rows = workload.image[1] / media.patch;
  const int64_t columns = workload.image[2] / media.patch;
  return {workload.images, rows, columns, rows / media.merge * (columns / media.merge)};
}

std::vector<Placeholders> placeholders_of(const Model& model, const Workload& workload) {
  if (workload.images == 0 && workload.audio_seconds == 0) return {};
  // The passes of a request have different lengths, and must agree.
  const bool has_room = workload.generates() || workload.seq_len > least_seq_len(model, workload);
  return placed_from(has_room ? 1 : 0, model, workload);
}

int64_t least_seq_len(const Model& model, const Workload& workload) {
  const std::vector<Placeholders> all = placed_from(workload.generates() ? 1 : 0, model, workload);
  return all.empty() ? 0 : all.back().end();
}

int64_t deep_layers_of(const Model& model, const Workload& workload) {
  int64_t most = 0;
  for (const Placeholders& each : placeholders_of(model, workload)) {
    most = std::max<int64_t>(most, std::ssize(each.encoder->media().deep_layers));
  }
  return std::min(most, model.backbone().layers);
}

int64_t input_token(const Recipe& recipe, int64_t position, int64_t token) {
  std::vector<int64_t> reserved;
  for (const Placeholders& each : placeholders_of(recipe.model, recipe.workload)) {
    if (each.covers(position)) return kPlaceholder;
    const std::vector<int64_t>& ids = each.encoder->media().token_ids;
    reserved.insert(reserved.end(), ids.begin(), ids.end());
  }
  for (size_t tries = 0; tries < reserved.size() && std::ranges::count(reserved, token) > 0;
       ++tries) {
    token = (token + 1) % recipe.model.backbone().vocab();
  }
  return token;
}

void turn_by_images(const Recipe& recipe, Rotary& rotary) {
  if (recipe.workload.images == 0) return;
  const Placeholders images = images_of(recipe);
  const MediaStream& media = images.encoder->media();
  if (media.rope_sections == Extent{}) return;

  // Qwen3-VL deals the frequencies out in turn, and the frame takes those that are left.
  for (int64_t pair = 0; pair < rotary.head_dim / 2; ++pair) {
    rotary.pair_axes.push_back(pair / 3 < media.rope_sections[pair % 3] ? pair % 3 : 0);
  }
  const Extent grid{1, images.shape.rows / media.merge, images.shape.columns / media.merge};
  if (images.first > 0) rotary.spans.emplace_back();
  auto next = static_cast<double>(images.first);
  for (int64_t item = 0; item < images.shape.items; ++item) {
    const int64_t first = images.first + item * images.stride;
    rotary.spans.push_back({first, {next, next, next}, grid});
    next += static_cast<double>(std::ranges::max(grid));
    rotary.spans.push_back({first + images.shape.tokens, {next, next, next}});
    next += 1;
  }
}

Corner corner_of(const Recipe& recipe, int64_t index) {
  const Placeholders images = images_of(recipe);
  const MediaShape& shape = images.shape;
  const int64_t patch = index / kCorners;
  const int64_t side = images.encoder->media().table_side;
  const Corner row = line_of(patch / shape.columns, shape.rows, side, index % kCorners >= 2);
  const Corner column = line_of(patch % shape.columns, shape.columns, side, index % 2 == 1);
  return {row.row * side + column.row, row.weight * column.weight};
}

}  // namespace meshwright
