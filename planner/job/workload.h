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

enum class StepKind : uint8_t { train, denoise, generate };
template <>
inline constexpr auto kNames<StepKind> = names("train", "denoise", "generate");

/// Frames, height, width.
using Extent = std::array<int64_t, 3>;

/// Adapters on frozen weights (Hu et al., arXiv 2106.09685).
struct Lora {
  int64_t rank = 0;
  std::vector<std::string> targets;  ///< Modules. Empty: every linear layer of the blocks.
  std::vector<std::string>
      also_train;  ///< Modules that are trained whole, as PEFT's `modules_to_save`.
};

/// One step. A count of 0 was not written.
struct Workload {
  StepKind kind = StepKind::train;
  /// For a diffusion model this is derived: the latent's patches, and the audio and the prompt
  /// if they are packed after them.
  int64_t seq_len = 0;
  int64_t global_batch = 0;
  int64_t samples = 0;
  int64_t document_len = 0;  ///< Samples are packed from documents of this length.
  double total_tokens = 0;   ///< To train on, in all steps.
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

  int64_t output_len = 0;  ///< The tokens that `generate` adds to a request's `seq_len`.
  /// Of one pass of `generate`, whose `seq_len` new tokens follow `cached` others in a cache that
  /// has room for `capacity`. Lowering sets both; in a plan they are 0.
  int64_t cached = 0;
  int64_t capacity = 0;

  // What a sample gives the encoders of a multimodal model. `seq_len` counts their tokens.
  Extent image{};  ///< In pixels, with one frame.
  int64_t images = 0;
  double audio_seconds = 0;
  std::vector<std::string> frozen;  ///< What is not trained.

  [[nodiscard]] int64_t tokens() const { return seq_len * global_batch; }
  [[nodiscard]] bool trains() const { return kind == StepKind::train; }
  [[nodiscard]] bool generates() const { return kind == StepKind::generate; }
};

}  // namespace meshwright
