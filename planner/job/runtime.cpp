#include "planner/job/runtime.h"

#include "planner/base/field.h"

namespace meshwright {
namespace {

/// The short names, then PyTorch's for the same types in the same order.
constexpr auto kGradientTypes = names("bf16", "fp16", "fp32", "bfloat16", "float16", "float32");
constexpr auto kMatmulTypes =
    names("bf16", "fp16", "fp32", "fp8", "bfloat16", "float16", "float32", "float8");

std::optional<size_t> read_type(const Field& field, std::span<const std::string_view> spellings) {
  const auto index = field.choice(spellings);
  return index ? std::optional(*index % (spellings.size() / 2)) : std::nullopt;
}

}  // namespace

Runtime read_runtime(const Field& field, Runtime runtime) {
  Section section(field);
  if (const auto index = section["attention"].choice(kNames<AttentionKernel>)) {
    runtime.attention = static_cast<AttentionKernel>(*index);
  }
  for (const auto& [key, member] : kRuntimeSwitches)
    assign(runtime.*member, section[key].boolean());
  assign(runtime.grad_dtype, read_type(section["grad_dtype"], kGradientTypes));
  if (const auto index = read_type(section["matmul_dtype"], kMatmulTypes)) {
    runtime.matmul_dtype = static_cast<MatmulType>(*index);
  }
  assign(runtime.expert_kernel, section["expert_kernel"].choice(kNames<ExpertKernel>));
  assign(runtime.fp32_logit_copies, section["fp32_logit_copies"].integer(0, 8));
  section.reject_unknown_keys();
  return runtime;
}

}  // namespace meshwright
