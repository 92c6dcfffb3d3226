// The keys are those of transformers' utils/quantization_config.py, of compressed-tensors and of
// TensorRT Model Optimizer.
#include "planner/models/quantization.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/library_keys.h"
#include "planner/models/skipped_modules.h"

namespace meshwright {
namespace {

/// Each group of weights has a scale in 16 bits and, unless it is symmetric, a zero point.
Quantization grouped_int4(const Field& group_size, bool is_symmetric) {
  Quantization read{.format = Format::int4};
  const int64_t size = group_size.integer(-1, limits::kFfn).value_or(128);
  const double bits = 4 + (size > 0 ? (is_symmetric ? 16 : 20) / static_cast<double>(size) : 0);
  if (bits != 8 * bytes_of(Format::int4)) read.bits = bits;
  return read;
}

std::optional<Quantization> read_bitsandbytes(Section& config) {
  if (is_on(either(config, "load_in_8bit", "_load_in_8bit"))) return {{.format = Format::int8}};
  if (!is_on(either(config, "load_in_4bit", "_load_in_4bit"))) return std::nullopt;
  Quantization read{.format = Format::nf4};
  if (!is_on(config["bnb_4bit_use_double_quant"])) read.bits = 4 + 32.0 / 64;
  return read;
}

/// AWQ, GPTQ and AutoRound.
std::optional<Quantization> read_integers(Section& config) {
  if (config["modules_in_block_to_quantize"] || config["dynamic"].is_mapping()) return std::nullopt;
  const int64_t bits = either(config, "bits", "w_bit").integer(1, 32).value_or(4);
  if (bits == 8) return {{.format = Format::int8}};
  if (bits != 4) return std::nullopt;
  return grouped_int4(either(config, "group_size", "q_group_size"), /*is_symmetric=*/false);
}

/// Only one group of all linear layers is followed.
std::optional<Quantization> read_groups(const Field& field) {
  const YAML::Node all = YAML::Load(field.as_yaml());
  if (!all.IsMap() || all.size() != 1) return std::nullopt;
  const std::string name = all.begin()->first.Scalar();
  Section groups(field);
  Section group(groups[name]);
  for (const Field& target : group["targets"].one_or_more().value_or(std::vector<Field>{})) {
    if (target.scalar() != "Linear") return std::nullopt;
  }
  Section weights(group["weights"]);
  const auto bits = weights["num_bits"].integer(1, 32);
  const bool is_float = weights["type"].scalar() == "float";
  if (bits == 8) return {{.format = is_float ? Format::fp8 : Format::int8}};
  if (bits != 4) return std::nullopt;
  const Field size = weights["group_size"];
  if (is_float) {
    return {{.format = size.integer(-1, limits::kFfn) == 32 ? Format::mxfp4 : Format::nvfp4}};
  }
  return grouped_int4(size, weights["symmetric"].boolean().value_or(true));
}

/// Model Optimizer's `quant_algo`, such as `FP8_PB_WO`, `W4A16_NVFP4` or `INT4_AWQ`.
std::optional<Quantization> read_algorithm(const std::string& name, Section& config) {
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  if (has("nvfp4")) return {{.format = Format::nvfp4}};
  if (has("mxfp4")) return {{.format = Format::mxfp4}};
  if (has("awq")) return grouped_int4(config["group_size"], /*is_symmetric=*/true);
  if (has("mxfp8")) return {{.format = Format::fp8, .bits = 8 + 8.0 / 32}};
  if (has("fp8")) return {{.format = Format::fp8}};
  if (has("int8") || has("w8a")) return {{.format = Format::int8}};
  return std::nullopt;
}

std::optional<Quantization> read_method(const std::string& method, Section& config) {
  if (const Field algorithm = config["quant_algo"]) {
    return read_algorithm(lower_case(algorithm.scalar().value_or("")), config);
  }
  if (config["config_groups"]) return read_groups(config["config_groups"]);
  if (method == "bitsandbytes" || method.empty()) return read_bitsandbytes(config);
  if (method == "awq" || method == "gptq" || method == "auto-round") return read_integers(config);
  return read_algorithm(method, config);
}

std::vector<std::string> listed_modules(const Field& field) {
  std::vector<std::string> modules;
  for (const Field& item : field.one_or_more().value_or(std::vector<Field>{})) {
    if (auto name = item.scalar()) modules.push_back(std::move(*name));
  }
  return modules;
}

void read_quantization_key(const Field& field, Part& part) {
  if (!field) return;
  part.quantization.reset();
  if (field.is_off()) return;
  Quantization read;
  if (!field.is_mapping()) {
    assign(read.format, field.choice(kNames<Format>));
  } else {
    Section section(field);
    assign(read.format, section.required("format", "fp8").choice(kNames<Format>));
    read.bits = section["bits"].number(1, 32);
    read.skip = listed_modules(section["skip"]);
    if (read.skip.size() > kMostSkipped) {
      section["skip"].reject("input.limit", fmt::format("`skip` has {} names", read.skip.size()),
                             fmt::format("use at most {}; `*` stands for any text", kMostSkipped));
    }
    section.reject_unknown_keys();
  }
  part.quantization = std::move(read);
}

nlohmann::ordered_json quantization_key(const std::optional<Quantization>& quantization) {
  if (!quantization) return nullptr;
  if (!quantization->bits && quantization->skip.empty()) return name_of(quantization->format);
  nlohmann::ordered_json keys{{"format", name_of(quantization->format)}};
  if (quantization->bits) keys["bits"] = *quantization->bits;
  if (!quantization->skip.empty()) keys["skip"] = quantization->skip;
  return keys;
}

}  // namespace

void read_quantization(const Field& field, Part& part) {
  if (!field) return;
  Section config(field);
  const Field method = config["quant_method"];
  std::optional<Quantization> read =
      read_method(method ? lower_case(method.scalar().value_or("")) : "", config);
  if (!read) {
    return field.warn("shape.not_modelled",
                      fmt::format("`{}` is not one format of 4 or 8 bits that is modelled, so "
                                  "the weights count in `workload.dtype`",
                                  field.key()),
                      "write the nearest format as `runtime.weight_dtype`");
  }
  std::vector<std::string> listed;
  for (const std::string_view key : names("modules_to_not_convert", "ignored_layers", "ignore",
                                          "exclude_modules", "llm_int8_skip_modules")) {
    for (std::string& name : listed_modules(config[key])) listed.push_back(std::move(name));
  }
  SkippedModules skipped = skipped_modules(listed, part.layers);
  if (!skipped.not_followed.empty()) {
    field.warn("shape.not_modelled",
               fmt::format("`{}` leaves out {}, which is counted as quantized", field.key(),
                           quote(skipped.not_followed)),
               "add what those weights take besides to `workload.extra_memory`");
  }
  read->skip = std::move(skipped.of_layers);
  part.quantization = std::move(read);
}

ModelField quantization_field(Part& part) {
  return {.name = "quantization",
          .read = [&part](const Field& field) { read_quantization_key(field, part); },
          .write = [&part] { return quantization_key(part.quantization); }};
}

}  // namespace meshwright
