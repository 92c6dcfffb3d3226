#include "planner/nn/weight_formats.h"

#include <algorithm>
#include <optional>
#include <string>

#include <fnmatch.h>

namespace meshwright {
namespace {

bool is_router(const Op& gemm, const Body& body) {
  return std::ranges::any_of(body, [&](const Op& op) {
    return op.kind == OpKind::choose && op.inputs[0] == gemm.outputs[0];
  });
}

bool is_skipped(const Bucket& bucket, const Value& weight, const Quantization& quantization) {
  const auto parameter = std::ranges::find_if(
      bucket.parameters, [&](const Parameter& each) { return each.offset == weight.link.offset; });
  const std::string name = "." + parameter->name;
  return std::ranges::any_of(quantization.skip, [&](const std::string& module) {
    return fnmatch(("*." + module + ".*").c_str(), name.c_str(), 0) == 0;
  });
}

/// Inference kernels such as Marlin unpack a weight in registers. bitsandbytes, autocast and any
/// backward pass need it written out, unless the product is in eight bits or fewer itself.
bool is_unpacked_first(Format format, const Recipe& recipe) {
  if (format == Format::nf4 || format <= Format::fp32) return true;
  return recipe.workload.trains() && recipe.runtime.matmul_dtype < MatmulType::fp8;
}

/// The checkpoint's list of modules holds for its own format alone.
std::optional<Quantization> quantization_of(const Part& part, const Recipe& recipe) {
  std::optional<Quantization> chosen = part.quantization;
  const auto& written = recipe.runtime.weight_dtype;
  if (written && (!chosen || chosen->format != *written)) chosen = Quantization{.format = *written};
  if (chosen && bytes_of(chosen->format) == bytes_of(recipe.workload.dtype)) return std::nullopt;
  return chosen;
}

}  // namespace

void choose_weight_formats(Block& layer, const Part& part, const Recipe& recipe) {
  const bool is_backbone = part.name == "language" || part.is_diffusion();
  const auto stored = is_backbone ? quantization_of(part, recipe) : std::nullopt;
  const bool in_fp4 = recipe.runtime.matmul_dtype == MatmulType::nvfp4;
  if (!stored && !in_fp4) return;

  const double usual = bytes_of(recipe.workload.dtype);
  Body& body = layer.bodies[Entry::forward];
  for (Op& op : body) {
    if (!is_gemm(op.kind)) continue;
    // Released checkpoints leave these alone, as they hold few of such a model's weights.
    const bool needs_precision = part.experts.count > 0 && op.modules[RecomputeModule::attention];
    const bool routes = is_router(op, body);
    op.variants[Variant::in_16_bits] = in_fp4 && (needs_precision || routes || !is_backbone);

    Value& weight = layer.values[op.inputs[1]];
    if (!stored || routes || !weight.link.offset || is_trained(layer, weight)) continue;
    const double each = stored->bits ? *stored->bits / 8 : bytes_of(stored->format);
    Bucket& bucket = layer.buckets[weight.link.index - kStepLink - 1];
    if ((needs_precision && stored->format >= Format::int4) || is_skipped(bucket, weight, *stored))
      continue;
    op.variants[Variant::unpacks_weights] = is_unpacked_first(stored->format, recipe);
    if (weight.element_bytes == each) continue;  // Another product has read it.
    weight.element_bytes = each;
    if (bucket.element_bytes == 0) bucket.element_bytes = usual;
    bucket.element_bytes += (each - usual) * expected_elements(weight.shape) /
                            static_cast<double>(bucket.length.largest());
  }
}

}  // namespace meshwright
