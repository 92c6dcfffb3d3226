#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "planner/plan/condition.h"

namespace meshwright {

enum class Syntax : uint8_t { flags, yaml, json, toml, python };
template <>
inline constexpr auto kNames<Syntax> = names("flags", "yaml", "json", "toml", "python");

/// How a value is spelled, where it is not simply the plan's.
enum class Codec : uint8_t {
  plain,
  commas,
  megatron_layout,
  module_names,
  hub_module_names,
  output_module_names,
  layer_pattern,
  window_pattern,
  left_window,
  above_one,
  suffixed,
  each_word,
  allocator,
  devices,
  adapted_modules
};
template <>
inline constexpr auto kNames<Codec> =
    names("plain", "commas", "megatron_layout", "module_names", "hub_module_names",
          "output_module_names", "layer_pattern", "window_pattern", "left_window", "above_one",
          "suffixed", "each_word", "allocator", "devices", "adapted_modules");

/// Which stages get the spare layers when nothing else is said.
enum class Spare : uint8_t { middle, first, before_last, refused };
template <>
inline constexpr auto kNames<Spare> = names("middle", "first", "before_last", "refused");

}  // namespace meshwright

namespace meshwright::interop {

/// What a plan says, flat: values by dotted key, as in `layout.tp`. Keys under `job` are no part of
/// a plan file. They hold what frameworks ask for in place of its keys, such as `job.world_size`.
using Facts = nlohmann::ordered_json;

/// How one setting of a framework relates to a plan. docs/dialects.md describes each member.
struct Entry {
  std::vector<std::string> names;  ///< The first is the one that is written.
  std::vector<std::string> keys;   ///< The value is their product, or with `is_list` their list.
  bool is_list = false;
  Codec codec = Codec::plain;
  nlohmann::ordered_json words;  ///< The plan's value for each of the framework's.
  nlohmann::ordered_json omit;   ///< A value that is not worth writing.
  /// Without `keys`: what this value stands for. A null value is a flag that stands alone.
  nlohmann::ordered_json value;
  Facts sets = Facts::object();
  std::vector<Condition> when;    ///< For writing it,
  Facts where = Facts::object();  ///< and for reading it: what earlier entries must have given.
  std::string with;               ///< A setting that must be there too,
  std::string without;            ///< and one that must not.
  bool is_read = true;
  bool is_written = true;
  bool joins_section = false;  ///< `--into` may add it, but only to a section that is there.
  bool must_agree = false;     ///< With an earlier entry that gave the same key.
  std::string text;            ///< Written as it is.
  std::string note;            ///< What the user must still do.
  std::string guess;           ///< What reading it takes for granted.
};

/// A setting that changes the job, and that no key of a plan follows.
struct NotModelled {
  std::vector<std::string> names;  ///< May hold wildcards.
  nlohmann::ordered_json unless;   ///< The values that change nothing. Null: those that mean "off".
  std::string instead;             ///< What the plan does.
  Facts where = Facts::object();   ///< Only if the plan has these values; null stands for none.
  std::vector<Condition> when;
  std::string with;
  std::string without;
  nlohmann::ordered_json by_default;  ///< If it changes the job even when it is left out.
  bool of_layout = false;             ///< A search for another layout may go on without it.
};

/// Settings with which the framework does not start, where a plan has no key to show it.
struct Refusal {
  nlohmann::ordered_json given;  ///< By setting: what its value must be for the refusal to apply.
  Facts where = Facts::object();
  std::vector<Condition> when;
  Diagnostic diagnostic;
};

/// Keys that no setting gives, but that follow from the model or from other keys.
struct Implied {
  Facts where = Facts::object();
  Facts sets = Facts::object();
  std::map<std::string, std::vector<std::string>> products;  ///< By key: those that multiply to it.
  bool overrides = false;  ///< Even where a setting says otherwise.
};

/// A framework whose files `import` knows only well enough to refuse them.
struct OtherFramework {
  std::string name;
  std::vector<std::string> signs;
};

/// One file of configs/dialects: the settings of a framework, for `import` and `export` alike.
struct Dialect {
  std::string name;
  Framework framework = Framework::torch;
  Syntax syntax = Syntax::flags;
  std::vector<std::string> signs;     ///< Programs and settings by which `import` knows it.
  std::vector<std::string> programs;  ///< Signs that count for more than any number of others.
  std::string refines;  ///< The dialect in whose place it is taken, given one of its own signs.
  std::vector<std::string> config_files;  ///< Settings that name a file of more settings.
  /// Settings that name a file, by the section that its keys then belong to.
  std::map<std::string, std::string> section_files;
  std::vector<std::string> outranks;  ///< Dialects that give way, if it has one of its `programs`.
  std::vector<std::string> asks_for_deepspeed;  ///< Settings that make the job DeepSpeed's,
  std::shared_ptr<const Dialect> on_deepspeed;  ///< and this table for such a job.
  std::map<std::string, Facts> by_program;      ///< What to start one program or another says.
  std::vector<Entry> entries;
  std::vector<NotModelled> not_modelled;
  std::vector<std::string> no_effect;  ///< As `plain_name`s, which may hold wildcards.
  std::vector<Refusal> refusals;
  std::vector<Implied> implied;
  Facts presumed = Facts::object();   ///< Before any setting is read, so that `where` sees it.
  Facts defaults = Facts::object();   ///< For what no setting gives.
  Facts otherwise = Facts::object();  ///< For what does not follow from the rest either.
  Spare spare_layers = Spare::middle;
  bool describes_model = false;
  bool has_one_node = false;
  bool selective_is_per_op = false;  ///< In this release, unlike the framework's latest.
  bool takes_overrides = false;      ///< A flag such as `--a.b 2` overrides that key of its config.
  bool takes_assignments = false;    ///< So does a word such as `a.b=2`.
  bool is_only_read = false;
  std::vector<std::string> engine_decides;     ///< Keys of `layout` that are not the user's to set.
  std::vector<std::string> leaves_to_you;      ///< Keys that the user's own code sets.
  std::string head;                            ///< Of Python: the imports,
  std::map<std::string, std::string> classes;  ///< and what each section is made by.
};

std::span<const Dialect> dialects();
std::span<const OtherFramework> other_frameworks();

/// Null if there is none of that name.
const Dialect* find_dialect(std::string_view name);

bool is_left_to_user(const Dialect& dialect, std::string_view key);

/// A key without a section is one of `layout`.
std::string full_key(std::string_view key);

/// Names differ only in spelling if this is equal: `--sp-size` and `sp_size`.
std::string plain_name(std::string_view name);

/// Whether a name fits a pattern in which `*` stands for any text. Both are `plain_name`s.
bool fits_pattern(const std::string& pattern, const std::string& name);

/// `VLLM_PP_LAYER_PARTITION`.
bool names_variable(std::string_view name);

}  // namespace meshwright::interop
