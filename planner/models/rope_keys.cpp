#include "planner/models/rope_keys.h"

#include <algorithm>
#include <string>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/library_keys.h"

namespace meshwright {
namespace {

void read_llama3_band(Section& section, RopeScaling& scaling) {
  assign(scaling.low_freq_factor, section["low_freq_factor"].number(1e-3, 1e9));
  assign(scaling.high_freq_factor, section["high_freq_factor"].number(1e-3, 1e9));
  if (scaling.high_freq_factor >= scaling.low_freq_factor) return;
  const Field high = section["high_freq_factor"];
  high.reject(
      "input.value",
      fmt::format("`{}` is {:g}, which leaves no band of frequencies to blend", high.key(),
                  scaling.high_freq_factor),
      fmt::format("make it at least `low_freq_factor`, which is {:g}", scaling.low_freq_factor));
}

void read_yarn(Section& section, RopeScaling& scaling) {
  assign(scaling.beta_fast, section["beta_fast"].number(1e-6, 1e9));
  assign(scaling.beta_slow, section["beta_slow"].number(1e-6, 1e9));
  assign(scaling.truncate, section["truncate"].boolean());
  assign(scaling.mscale_all_dim, section["mscale_all_dim"].number(0, 1e3));
  const double mscale = section["mscale"].number(0, 1e3).value_or(0);
  const double usual =
      mscale > 0 && scaling.mscale_all_dim > 0
          ? yarn_gain(scaling.factor, mscale) / yarn_gain(scaling.factor, scaling.mscale_all_dim)
          : yarn_gain(scaling.factor, 1);
  scaling.attention_factor = section["attention_factor"].number(1e-3, 1e3).value_or(usual);
}

/// Plans and Hugging Face configs spell these keys alike.
RopeScaling read_rope_scaling(Section& section, RopeScaling scaling) {
  assign(scaling.factor, section.required("factor", "8").number(1e-3, 1e9));
  if (scaling.rope_type == RopeType::linear)
    return {.factor = scaling.factor, .rope_type = scaling.rope_type};
  assign(scaling.original_max_position_embeddings,
         section["original_max_position_embeddings"].integer(1, limits::kSeqLen));
  (scaling.rope_type == RopeType::yarn ? read_yarn : read_llama3_band)(section, scaling);
  return scaling;
}

nlohmann::ordered_json rope_scaling_keys(const RopeScaling& scaling) {
  nlohmann::ordered_json keys{{"rope_type", name_of(scaling.rope_type)},
                              {"factor", scaling.factor}};
  if (scaling.rope_type == RopeType::linear) return keys;
  keys["original_max_position_embeddings"] = scaling.original_max_position_embeddings;
  if (scaling.rope_type == RopeType::llama3) {
    keys.update({{"low_freq_factor", scaling.low_freq_factor},
                 {"high_freq_factor", scaling.high_freq_factor}});
    return keys;
  }
  keys.update({{"beta_fast", scaling.beta_fast},
               {"beta_slow", scaling.beta_slow},
               {"truncate", scaling.truncate},
               {"attention_factor", scaling.attention_factor}});
  if (scaling.mscale_all_dim > 0) keys["mscale_all_dim"] = scaling.mscale_all_dim;
  return keys;
}

}  // namespace

ModelField rope_scaling_field(Rope& rope) {
  const auto read = [&](const Field& field) {
    if (field.is_off()) rope.scaling.reset();
    if (!field || field.is_off()) return;
    Section section(field);
    RopeScaling scaling;
    assign(scaling.rope_type, either(section, "type", "rope_type").choice(kNames<RopeType>));
    rope.scaling = read_rope_scaling(section, scaling);
    // The schema probes one key at a time, and so must find YaRN's without its type or a factor.
    if (!section["factor"] && scaling.rope_type != RopeType::yarn) read_yarn(section, scaling);
    section.reject_unknown_keys();
  };
  return {"rope_scaling", read, [&] {
            return rope.scaling ? rope_scaling_keys(*rope.scaling) : nlohmann::ordered_json();
          }};
}

Rope read_rope(Section& config) {
  Rope rope;
  assign(rope.theta, either(config, "rotary_emb_base", "rope_theta").number(1, 1e30));
  assign(rope.fraction, either(config, "partial_rotary_factor", "rotary_pct").number(0, 1));
  return read_rope_parameters(either(config, "rope_scaling", "rope_parameters"), config, rope);
}

Rope read_rope_parameters(const Field& field, Section& config, Rope rope) {
  Section parameters(field);
  assign(rope.theta, parameters["rope_theta"].number(1, 1e30));
  assign(rope.fraction, parameters["partial_rotary_factor"].number(0, 1));
  const Field type = either(parameters, "rope_type", "type");
  const std::string name = type.text().value_or("default");
  if (std::ranges::count(kNames<RopeType>, name) > 0) {
    RopeScaling scaling;
    assign(scaling.rope_type, type.choice(kNames<RopeType>));
    assign(scaling.original_max_position_embeddings,
           config["max_position_embeddings"].integer(1, limits::kSamples));
    rope.scaling = read_rope_scaling(parameters, scaling);
  } else if (name != "default" && name != "mrope") {  // On text, `mrope` is the default.
    warn_not_modelled(type, quote(name), "unscaled rotary frequencies");
  }
  return rope;
}

nlohmann::ordered_json rope_config(const Rope& rope, int64_t positions) {
  nlohmann::ordered_json config{{"max_position_embeddings", positions}, {"rope_theta", rope.theta}};
  if (rope.fraction < 1) config["partial_rotary_factor"] = rope.fraction;
  if (const auto& scaling = rope.scaling) {
    config["rope_scaling"] = rope_scaling_keys(*scaling);
    config["max_position_embeddings"] =
        std::max(positions, 2 * scaling->original_max_position_embeddings);
  }
  return config;
}

}  // namespace meshwright
