#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "planner/models/fields.h"
#include "planner/models/saved_step.h"
#include "planner/nn/recipe.h"

// A family is one file, which derives from `Architecture` and registers the result as a `FamilyOf`.
namespace meshwright {

/// A part with all that its family says of it besides its blocks.
struct Architecture : Part {
  using Part::Part;

  /// Its keys in a plan, in the order in which they are read.
  virtual ModelFields fields() = 0;
  /// Derives what was left out, and reports sizes that do not fit together on `field`. It runs
  /// after all overrides, so that a derived size follows the sizes that it derives from.
  virtual void complete(const Field& field) = 0;
  /// Shrinks the sizes that depend on each other, after each field has shrunk by itself.
  virtual void narrow(const Layout& layout) = 0;

  /// The config.json from which transformers or diffusers builds it. May call `refuse_to_save`.
  [[nodiscard]] virtual nlohmann::ordered_json library_config(const Workload& workload) const = 0;
  /// Gives tensors the names and shapes that they have in that model's files.
  virtual void to_library(SavedTensors& tensors, TensorsOf kind) const = 0;
  /// The arguments of that model's `forward`, and the labels.
  [[nodiscard]] virtual SavedTensors library_batch(const TestBatch& batch) const = 0;

  /// Of an encoder, once both are complete: takes the sizes that follow from the language model
  /// that it feeds, and reports those that do not fit it.
  virtual void join(const Field& /*field*/, Architecture& /*language*/) {}
  /// Reports keys that are written but that others make meaningless.
  virtual void check_keys(Section& /*section*/) const {}
  /// Grows what must be as long as the sequence, with a warning on `seq_len`.
  virtual void fit(const Field& /*seq_len*/, int64_t /*tokens*/, std::string_view /*model*/) {}
  /// The modules that stand for each one that the library's checkpoints fuse or name otherwise.
  [[nodiscard]] virtual std::map<std::string, std::vector<std::string>> module_aliases() const {
    return {};
  }
};

/// An architecture of transformers or diffusers whose config.json can be read.
struct ConfigType {
  std::string_view name;  ///< Its `model_type`, or its `_class_name`.
  std::unique_ptr<Architecture> (*read)(Section& config);
  std::string_view head;      ///< The class that is modelled. Empty for a part of a larger model.
  std::string_view defaults;  ///< What the library takes for keys that are left out, in YAML.
};

/// A multimodal architecture of transformers, of which one nested config is an encoder.
struct EncoderType {
  std::string_view name;  ///< The `model_type` of the whole config.
  std::string_view key;   ///< `vision_config` or `audio_config`.
  std::unique_ptr<Architecture> (*read)(Section& own, Section& whole);
  std::string_view defaults;       ///< For the keys under `key`.
  std::string_view text_defaults;  ///< For `text_config`, before those of its own type.
};

/// A `ConfigType::read` from a function that returns the family's own type.
template <auto Read>
std::unique_ptr<Architecture> reader(Section& config) {
  return std::make_unique<decltype(Read(config))>(Read(config));
}

struct Family {
  std::function<std::unique_ptr<Architecture>()> make;  ///< With its defaults.
  std::function<std::unique_ptr<Architecture>(const Part&)> copy;
  std::span<const ConfigType> config_types;
  std::span<const EncoderType> encoder_types;
  std::string_view part_name;  ///< What it is in a model.
};

/// By name, in alphabetical order.
std::map<std::string_view, Family>& families();
/// Those that can be a model's backbone.
std::span<const std::string_view> family_names();
/// Those that can be the part of that name.
std::vector<std::string_view> family_names(std::string_view part_name);

/// Registers a family when the library is loaded.
template <class T>
struct FamilyOf {
  // NOLINTNEXTLINE(bugprone-exception-escape): nothing could catch it while the library loads.
  explicit FamilyOf(std::span<const ConfigType> types,
                    std::span<const EncoderType> encoders = {}) noexcept {
    const T usual;
    families()[usual.family] = {
        [] { return std::make_unique<T>(); },
        [](const Part& part) { return std::make_unique<T>(dynamic_cast<const T&>(part)); }, types,
        encoders, usual.name};
  }
};

/// Null if no family has it.
const ConfigType* find_config_type(std::string_view name);
/// By an entry of `architectures`.
const ConfigType* find_config_class(std::string_view head);

inline const Architecture& architecture_of(const Part& part) {
  return dynamic_cast<const Architecture&>(part);
}

std::unique_ptr<Architecture> copy_of_part(const Part& part);

/// Reads those of a mapping's keys that are `part`'s.
void read_own_keys(Section& section, Architecture& part);

/// The same, and refuses the keys that only the other families of `among` have, and unknown ones.
/// Without a part, it only reports the faults that each key has by itself.
void read_model_keys(Section& section, Architecture* part,
                     std::span<const std::string_view> among = family_names());

/// The same model, with a changed copy of its backbone.
Model with_backbone(Model model, const std::function<void(Architecture&)>& change);

/// It has no parts that are only costed.
Model shrink_model(const Model& model, const Twin& twin);

/// `family` and that family's keys.
nlohmann::ordered_json part_keys(const Part& part);

/// A mapping that a plan file reads back as the same model.
nlohmann::ordered_json model_keys(const Model& model);

}  // namespace meshwright
