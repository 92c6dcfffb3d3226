#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "planner/base/diagnostic.h"
#include "planner/base/enum_table.h"
#include "planner/base/files.h"
#include "sim/skipped.h"

namespace meshwright {

enum class OutputFormat : uint8_t { text, json, junit, github };
template <>
inline constexpr auto kNames<OutputFormat> = names("text", "json", "junit", "github");

}  // namespace meshwright

namespace meshwright::cli {

using Json = nlohmann::ordered_json;

/// A file that a command reads beside its plan, with the findings whose lines are its own.
struct SecondFile {
  std::string name;
  std::string text;
  Diagnostics diagnostics;
};

/// What a command has to say about one file. It fills in the form that was asked for, or both.
struct Output {
  Json json = Json::object();
  std::string text;
  Diagnostics diagnostics;
  /// A report on the same plan is the same whatever its file is called, unless there are several.
  bool is_anonymous = false;
  bool is_silent = false;  ///< Another process of the job prints it.
  std::vector<Skipped> skipped;
  std::string remarks;  ///< For people, where `text` is for a program to read.
  SecondFile second;
  /// For `answer` to write, where the work may read files that the plan did not name.
  std::vector<OutputFile> files;
};

/// Under `--strict`, a warning fails as an error does.
bool fails(const Diagnostic& diagnostic, bool strict);

/// 0: fine. 1: the plan fails. 2: the call or the input is unusable.
int exit_status(const Diagnostics& diagnostics, bool strict = false);
int exit_status(const Output& output, bool strict);

/// One line of JSON, without its newline.
std::string as_json(const Output& output, std::string_view file, bool strict = false);

Json diagnostics_json(const Diagnostics& diagnostics);

/// A count of bytes as a JSON integer, unless it is too large for one.
Json whole(double value);

}  // namespace meshwright::cli
