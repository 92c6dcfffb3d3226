#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include "planner/base/diagnostic.h"
#include "planner/interop/shell_files.h"

namespace meshwright::interop {

/// A flag or a config key with its value, in a framework's own spelling.
struct Setting {
  enum Kind : uint8_t {
    full,      ///< A flag, or the dotted path of a key.
    leaf,      ///< In Python, where only the last part of the path is at hand.
    variable,  ///< Of the environment.
  };
  std::string name;
  nlohmann::ordered_json value;  ///< Null for a flag that stands alone; a list if it has several.
  int line = 0;
  bool is_known = true;  ///< If not, `value` is the text that only running the file would resolve.
  Kind kind = full;
  std::string section;        ///< Of a leaf: the keywords and attributes around it, as in `a.b.`.
  bool is_launchers = false;  ///< An option of what starts the program, such as `docker run`.
  std::string file;           ///< The config that holds it, if that is not the text that is read.
};

/// One launch command, or one config.
struct Source {
  std::vector<std::string> words;  ///< Of a command: those that are neither flags nor their values.
  std::vector<Setting> settings;
  int line = 0;  ///< Where a command ends. 0 for a config, and for flags that no command takes.
  Diagnostics warnings;  ///< Of what the settings may lack.
  /// Variables that may hold flags, and that only a file which cannot be read would set.
  std::vector<std::string> hidden_flags;
  std::map<std::string, size_t> key_offsets;  ///< Of a config: where each key stands, sections too.
};

inline Diagnostic import_warning(std::string message, std::string help, int line) {
  return {.rule = "input.import",
          .message = std::move(message),
          .help = std::move(help),
          .severity = Severity::warning,
          .line = line};
}

/// A number or a truth value if the text is one, else the text.
nlohmann::ordered_json typed(std::string_view text);

/// With `typed` scalars. What is nested deeper than any framework's keys is null.
nlohmann::ordered_json value_of(const YAML::Node& node, int depth = 0);

/// A string as it is, and any other value as JSON.
std::string text_of(const nlohmann::ordered_json& value);

/// As JSON on one line, a string too.
std::string json_literal(const nlohmann::ordered_json& value);

/// Each of these throws a `Failure` for a text that is not of its kind. `environment` names the
/// variables that count as settings.
std::vector<Source> read_shell_script(const std::string& text,
                                      std::span<const std::string> environment,
                                      shell::Files& files);
Source read_document(const std::string& text);  ///< YAML or JSON.
Source read_toml(const std::string& text);
Source read_assignments(const std::string& text);  ///< Python's keyword arguments too, as `leaf`s.

/// What stands at the start of `text`, up to a comma, a line's end or a bracket that closes.
std::string_view value_at(std::string_view text);

/// Takes those of Slurm's options that give the size of the job, and spells each in one way.
std::vector<Setting> take_slurm_sizes(std::vector<Setting>& options);

/// A module may hold several recipes, as functions. `recipe` must then name one.
Source read_python(const std::string& text, const std::string& recipe);

}  // namespace meshwright::interop
