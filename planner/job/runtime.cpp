#include "planner/job/runtime.h"

#include "planner/base/field.h"
#include "planner/base/limits.h"

namespace meshwright {
namespace {

/// The first four of `MatmulType` and of `Format`, as PyTorch spells them.
constexpr auto kTorchTypes = names("bfloat16", "float16", "float32", "float8");

/// One of the first `count` values of an enum.
template <class Enum>
std::optional<Enum> read_type(const Field& field, size_t count = kCount<Enum>) {
  std::vector<std::string_view> spellings(kNames<Enum>.begin(), kNames<Enum>.begin() + count);
  for (size_t i = 0; i < count && i < kTorchTypes.size(); ++i) spellings.push_back(kTorchTypes[i]);
  const auto index = field.choice(spellings);
  return index ? std::optional(static_cast<Enum>(*index % count)) : std::nullopt;
}

/// One of a few formats.
std::optional<Format> read_format(const Field& field, std::initializer_list<Format> formats) {
  std::vector<std::string_view> spellings;
  std::vector<Format> meanings;
  for (const Format format : formats) {
    spellings.push_back(name_of(format));
    meanings.push_back(format);
    if (static_cast<size_t>(format) >= kTorchTypes.size()) continue;
    spellings.push_back(kTorchTypes[static_cast<size_t>(format)]);
    meanings.push_back(format);
  }
  const auto index = field.choice(spellings);
  return index ? std::optional(meanings[*index]) : std::nullopt;
}

}  // namespace

double bytes_of(Format format) {
  constexpr EnumTable<Format, double> kBytes{{
      2,
      2,
      4,
      1,                                  // A scale for a row, or for 128 × 128, is under 0.1%.
      1,                                  // Likewise.
      0.5 + (2 + 0.5) / 128,              // AWQ and GPTQ: a scale and a zero point for 128.
      0.5 + 1.0 / 64 + 4.0 / (64 * 256),  // QLoRA quantizes its scales too (arXiv 2305.14314).
      0.5 + 1.0 / 32,                     // An exponent for 32 (OCP Microscaling Formats 1.0).
      0.5 + 1.0 / 16,                     // An fp8 scale for 16.
  }};
  return kBytes[format];
}

Runtime read_runtime(const Field& field, Runtime runtime) {
  Section section(field);
  if (const auto index = section["attention"].choice(kNames<AttentionKernel>)) {
    runtime.attention = static_cast<AttentionKernel>(*index);
  }
  for (const auto& [key, member] : kRuntimeSwitches)
    assign(runtime.*member, section[key].boolean());
  assign(runtime.grad_dtype, read_type<DType>(section["grad_dtype"], 3));
  if (const auto type = read_type<MatmulType>(section["matmul_dtype"])) runtime.matmul_dtype = type;
  if (const auto format = read_type<Format>(section["weight_dtype"])) runtime.weight_dtype = format;
  if (const auto format = read_type<Format>(section["kv_dtype"], 4)) runtime.kv_dtype = format;
  assign(runtime.expert_kernel, section["expert_kernel"].choice(kNames<ExpertKernel>));
  assign(runtime.optimizer, section["optimizer"].choice(kNames<OptimizerKind>));
  assign(runtime.optimizer_dtype,
         read_format(section["optimizer_dtype"], {Format::fp32, Format::bf16, Format::int8}));
  const Field gathered = section["gather_dtype"];
  if (const auto format = read_format(gathered, {Format::bf16, Format::fp16, Format::fp8})) {
    runtime.gather_dtype = format == Format::fp8 ? format : std::nullopt;
  }
  if (runtime.gather_dtype && runtime.matmul_dtype < MatmulType::fp8) {
    gathered.reject("input.value", "weights that are gathered in fp8 can only be multiplied in it",
                    "add `matmul_dtype: fp8`, or remove `gather_dtype`");
  }
  assign(runtime.ep_dispatch, section["ep_dispatch"].choice(kNames<ExpertDispatch>));
  assign(runtime.cp_exchange, section["cp_exchange"].choice(kNames<ContextExchange>));
  if (runtime.compile) runtime.fp32_logit_copies = 0;
  assign(runtime.fp32_logit_copies, section["fp32_logit_copies"].integer(0, 8));
  assign(runtime.loss_chunks, section["loss_chunks"].integer(1, limits::kSeqLen));
  assign(runtime.batched_tokens, section["batched_tokens"].integer(1, limits::kSeqLen));
  assign(runtime.memory_utilization, section["memory_utilization"].number(0.01, 1));
  section.reject_unknown_keys();
  return runtime;
}

}  // namespace meshwright
