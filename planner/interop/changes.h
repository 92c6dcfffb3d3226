#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "planner/interop/recognize.h"
#include "planner/interop/writers.h"

// Which settings `export_into` changes, apart from where they stand in the file.
namespace meshwright::interop {

struct Change {
  enum Kind : uint8_t { set, remove, add };
  Kind kind;
  std::string name;  ///< As the file spells it, or as it will.
  nlohmann::ordered_json value;
  bool is_addable = false;  ///< It may be added, where the present one cannot be edited.
  std::string file;  ///< The config that it belongs in, if that is not the text that is changed.
};

/// What keeps these settings from being the plan's job.
using Judge = std::function<Diagnostics(const Source&)>;

/// The fewest changes that `judge` accepts, or else those that it minds least. `writer` is the
/// dialect in which settings are added, and `before` what it writes for the file's old layout.
std::vector<Change> choose_changes(const Match& match, const Dialect& writer,
                                   const Retargeted& exported, std::span<const Written> before,
                                   const Judge& judge);

/// The settings that say how many ranks a launcher starts, where they say another number.
std::vector<Change> size_changes(const Match& match, const Nodes& nodes);

Source with_changes(Source source, std::span<const Change> changes);

bool is_applied(const Change& change, const Source& source);

/// The words of a value, so that `2`, `[2]` and `"2"` are alike, as are `true` and a bare flag.
bool same_value(const nlohmann::ordered_json& one, const nlohmann::ordered_json& other);

}  // namespace meshwright::interop
