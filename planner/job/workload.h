#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/enum_table.h"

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

/// Frames, height, width.
using Extent = std::array<int64_t, 3>;

/// Adapters on frozen weights (Hu et al., arXiv 2106.09685).
struct Lora {
  int64_t rank = 0;
  std::vector<std::string> targets;  ///< Modules. Empty: every linear layer of the blocks.
};

/// One step. A count of 0 was not written.
struct Workload {
  StepKind kind = StepKind::train;
  /// For a diffusion model this is derived: the latent's patches, and the audio and the prompt
  /// if they are packed after them.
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

}  // namespace meshwright
