#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/enum_table.h"
#include "planner/nn/model.h"

namespace meshwright {

enum class DType : uint8_t { bf16, fp16, fp32, int64 };
template <>
inline constexpr auto kNames<DType> = names("bf16", "fp16", "fp32", "int64");

constexpr int bytes_of(DType dtype) {
  return dtype == DType::int64 ? 8 : dtype == DType::fp32 ? 4 : 2;
}

enum class StepKind : uint8_t { train, denoise };
template <>
inline constexpr auto kNames<StepKind> = names("train", "denoise");

/// Adapters on frozen weights (Hu et al., arXiv 2106.09685).
struct Lora {
  int64_t rank = 0;
  std::vector<std::string> targets;  ///< Modules. Empty: every linear layer of the blocks.
};

/// One step. A count of 0 was not written.
struct Workload {
  StepKind kind = StepKind::train;
  /// For a diffusion model this is derived: the latent's patches, and in MAGI-2 the audio and the
  /// text after them.
  int64_t seq_len = 0;
  int64_t global_batch = 0;
  int64_t samples = 0;
  DType dtype = DType::bf16;
  double extra_memory = 0;
  bool masked_labels = false;
  std::optional<double> clip_norm;
  std::optional<Lora> lora;
  /// Probabilities. They are costed, but no program draws a mask.
  double hidden_dropout = 0;
  double attention_dropout = 0;

  Extent latent{};  ///< Before patching. Always set for a diffusion model, as are the next two.
  int64_t text_len = 0;
  int64_t audio_len = 0;
  bool guidance = false;
  int64_t steps = 0;

  [[nodiscard]] int64_t tokens() const { return seq_len * global_batch; }
  [[nodiscard]] bool trains() const { return kind == StepKind::train; }
};

/// The latent's size in patches.
inline Extent patch_grid(const Model& model, const Workload& workload) {
  const Extent& patch = model.diffusion.patch;
  return {workload.latent[0] / patch[0], workload.latent[1] / patch[1],
          workload.latent[2] / patch[2]};
}

/// Sets `latent` to the grid of that many patches that is nearest to a cube, and `seq_len` to
/// match.
void set_patches(const Model& model, int64_t patches, Workload& workload);

/// The tokens of one sample of a diffusion model.
int64_t diffusion_tokens(const Model& model, const Workload& workload);

}  // namespace meshwright
