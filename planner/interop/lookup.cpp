#include "planner/interop/lookup.h"

#include <algorithm>

#include "planner/interop/codecs.h"
#include "planner/interop/equations.h"

namespace meshwright::interop {

bool is_left_open(const Facts& value) {
  return std::ranges::any_of(names("-1", "auto", "none", "gpu"),
                             [&](std::string_view word) { return same_word(word, value); });
}

bool is_named(const Setting& setting, const std::string& pattern) {
  std::string path = setting.section + plain_name(setting.name);
  while (!fits_pattern(pattern, path)) {
    const size_t dot = path.find('.');
    if (setting.kind != Setting::leaf || dot == path.npos) return false;
    path.erase(0, dot + 1);
  }
  return true;
}

Lookup::Lookup(const Source& source) {
  for (const Setting& setting : source.settings) {
    const std::string name = plain_name(setting.name);
    if (setting.name.starts_with("--no-")) settings_.erase(name.substr(3));
    (setting.kind == Setting::leaf ? leaves_ : settings_)[name] = &setting;
    if (setting.kind == Setting::leaf) paths_[setting.section + name] = &setting;
  }
}

const Setting* Lookup::find(std::span<const std::string> spellings) const {
  const Setting* chosen = nullptr;
  for (const std::string& spelling : spellings) {
    if (spelling.ends_with(".*")) {
      const auto keys = matching(spelling);
      if (chosen == nullptr && !keys.empty()) chosen = keys.front();
      continue;
    }
    const std::string name = plain_name(spelling);
    const auto full = settings_.find(name);
    const auto leaf = spelling.starts_with('-') ? leaves_.end() : leaves_.find(last_part(name));
    const Setting* found = full != settings_.end() ? full->second
                           : leaf != leaves_.end() ? leaf->second
                                                   : nullptr;
    const bool is_short = spelling.starts_with('-') && !spelling.starts_with("--");
    if (chosen == nullptr || (is_short && found != nullptr && found > chosen)) chosen = found;
  }
  return chosen;
}

std::vector<const Setting*> Lookup::matching(const std::string& pattern) const {
  const std::string plain = plain_name(pattern);
  std::vector<const Setting*> found;
  // Only names that start as the pattern does can fit it.
  const std::string start = plain.substr(0, plain.find('*'));
  for (auto each = settings_.lower_bound(start);
       each != settings_.end() && each->first.starts_with(start); ++each) {
    if (fits_pattern(plain, each->first)) found.push_back(each->second);
  }
  for (const auto& [path, setting] : paths_) {
    if (!pattern.starts_with('-') && is_named(*setting, plain)) found.push_back(setting);
  }
  return found;
}

bool Lookup::is_on(const std::string& name) const {
  const size_t sign = name.find('=');
  const Setting* setting = find(name.substr(0, sign));
  if (setting == nullptr) return false;
  if (sign != name.npos) return same_word(setting->value, name.substr(sign + 1));
  return name.ends_with(".*") || (!says_no(setting->value) && !is_left_open(setting->value));
}

}  // namespace meshwright::interop
