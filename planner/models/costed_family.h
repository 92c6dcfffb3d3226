#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "planner/models/fields.h"
#include "planner/nn/costed_part.h"

// The family of a pipeline's encoder or VAE is one file too. It derives from `CostedArchitecture`,
// and registers the result as a `CostedFamilyOf`.
namespace meshwright {

struct CostedArchitecture : CostedPart {
  using CostedPart::CostedPart;

  /// Its keys in a plan, in the order in which they are read.
  virtual ModelFields fields() = 0;
  /// Reports sizes that do not fit together on `field`.
  virtual void check_sizes(const Field& field) const = 0;
};

/// A class of transformers or diffusers whose config.json can be read.
struct CostedClass {
  std::string_view name;
  std::unique_ptr<CostedArchitecture> (*read)(Section& config);
};

/// A `CostedClass::read` from a function that returns the family's own type.
template <auto Read>
std::unique_ptr<CostedArchitecture> costed_reader(Section& config) {
  return std::make_unique<decltype(Read(config))>(Read(config));
}

struct CostedFamily {
  std::function<std::unique_ptr<CostedArchitecture>()> make;
  std::function<std::unique_ptr<CostedArchitecture>(const CostedPart&)> copy;
  std::span<const CostedClass> classes;
  std::string_view part_name;

  /// A family of `text_encoder` can be a `text_encoder_2` too.
  [[nodiscard]] bool can_be(std::string_view name) const { return name.starts_with(part_name); }
};

/// By name, in alphabetical order.
std::map<std::string_view, CostedFamily>& costed_families();

/// Registers a family when the library is loaded.
template <class T>
struct CostedFamilyOf {
  // NOLINTNEXTLINE(bugprone-exception-escape): nothing could catch it while the library loads.
  explicit CostedFamilyOf(std::span<const CostedClass> classes) noexcept {
    const T usual;
    costed_families()[usual.family] = {
        [] { return std::make_unique<T>(); },
        [](const CostedPart& part) { return std::make_unique<T>(dynamic_cast<const T&>(part)); },
        classes, usual.name};
  }
};

/// The widest layer of a VAE, and the most levels of resolution and blocks in a level.
inline constexpr int64_t kVaeWidth = 16384;
inline constexpr int64_t kVaeLevels = 6;
inline constexpr int64_t kVaeBlocks = 64;

/// A number for each level of a VAE, or for some of them.
ModelField levels_field(std::string_view name, std::vector<int64_t>& numbers, int64_t least,
                        int64_t most);

/// Reads each key of a library's config into the field that it is paired with. One that is left out
/// or null keeps the field's value.
void read_as_fields(Section& config, CostedArchitecture& part,
                    std::initializer_list<std::pair<std::string_view, std::string_view>> keys);

/// Reads the mapping of the part `name` over `part`, or over nothing if it names another family.
/// Null means a fault.
std::unique_ptr<CostedArchitecture> read_costed_part(const Field& field, std::string_view name,
                                                     std::unique_ptr<CostedArchitecture> part);

/// A mapping that it reads back as the same part.
nlohmann::ordered_json costed_keys(const CostedPart& part);

}  // namespace meshwright
