#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "planner/interop/settings.h"

namespace meshwright::interop {

/// How frameworks say "work it out".
bool is_left_open(const nlohmann::ordered_json& value);

/// Whether a leaf's path ends in `pattern`, or another setting's name is that.
bool is_named(const Setting& setting, const std::string& pattern);

/// The settings of a source by name. Of several with one name, the last counts.
class Lookup {
 public:
  explicit Lookup(const Source& source);

  /// The first spelling that is there. A short flag is the same as a long one, so the last counts.
  /// `section.*` finds any key of that section.
  [[nodiscard]] const Setting* find(std::span<const std::string> spellings) const;
  [[nodiscard]] const Setting* find(const std::string& name) const { return find({&name, 1}); }

  [[nodiscard]] std::vector<const Setting*> matching(const std::string& pattern) const;

  /// `NAME=VALUE` asks for that value.
  [[nodiscard]] bool is_on(const std::string& name) const;

  /// Either may be empty.
  [[nodiscard]] bool has_company(const std::string& with, const std::string& without) const {
    return (with.empty() || is_on(with)) && (without.empty() || !is_on(without));
  }

 private:
  std::map<std::string, const Setting*, std::less<>> settings_;
  std::map<std::string, const Setting*, std::less<>> leaves_;  ///< By their last part,
  std::map<std::string, const Setting*, std::less<>> paths_;   ///< and with their section.
};

}  // namespace meshwright::interop
