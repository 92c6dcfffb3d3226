// A command names a config, which under the Trainer may name more: accelerate's names DeepSpeed's,
// say. Their settings come before the command's own, which override them.
#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "planner/base/spelling.h"
#include "planner/interop/codecs.h"
#include "planner/interop/lookup.h"
#include "planner/interop/recognize.h"
#include "planner/interop/shell_syntax.h"

namespace meshwright::interop {
namespace {

/// A config may name itself.
constexpr int kMostConfigs = 8;

std::string path_named_by(const Setting& naming) {
  const Facts& value = naming.value;
  return text_of(value.is_array() && !value.empty() ? value[0] : value);
}

/// The entry for one of the tool's own configs, such as `zero2`, that has this file's name.
const Entry* stock_config(const Dialect& dialect, const Setting& naming) {
  const auto file_name = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  const auto found = std::ranges::find_if(dialect.entries, [&](const Entry& entry) {
    return !entry.value.is_null() && entry.is_read &&
           std::ranges::count(entry.names, plain_name(naming.name), plain_name) > 0 &&
           (selects(entry, naming.value) ||
            file_name(text_of(entry.value)) == file_name(path_named_by(naming)));
  });
  return found == dialect.entries.end() ? nullptr : &*found;
}

class ConfigFollower {
 public:
  ConfigFollower(const shell::Files& files, Match& match) : files_(files), match_(match) {}

  /// False if no config is left.
  bool follow_next() {
    const Dialect& dialect = *match_.dialect;
    for (const std::string& name : dialect.config_files) {
      if (const auto naming = take_named(name)) return add_config(*naming, "");
    }
    if (const auto naming = take_word()) return add_config(*naming, "");
    for (const auto& [name, section] : dialect.section_files) {
      if (const auto naming = take_named(name)) return add_config(*naming, section + ".");
    }
    return false;
  }

 private:
  /// The setting is taken out of the source, unless the table knows the config that it names.
  std::optional<Setting> take_named(const std::string& name) {
    const Dialect& dialect = *match_.dialect;
    const Lookup lookup(match_.source);
    const Setting* found = name.starts_with('*') ? nullptr : lookup.find(name);
    if (found == nullptr || found->value.is_null()) return std::nullopt;
    const Setting naming = *found;
    const Entry* stock = stock_config(dialect, naming);
    if (stock != nullptr && !shell::read_named(path_named_by(naming), files_)) {
      take_as_stock(*stock, match_.source.settings[found - match_.source.settings.data()]);
      return std::nullopt;
    }
    // Outside the Trainer, the names are spellings of one setting.
    std::erase_if(match_.source.settings, [&](const Setting& each) {
      return dialect.section_files.empty()
                 ? std::ranges::count(dialect.config_files, plain_name(each.name), plain_name) > 0
                 : plain_name(each.name) == plain_name(name);
    });
    const bool is_off = says_no(naming.value) || same_word(naming.value, "none") ||
                        same_word(naming.value, "null") || path_named_by(naming).empty();
    return is_off ? std::nullopt : std::optional(naming);
  }

  void take_as_stock(const Entry& stock, Setting& naming) {
    if (selects(stock, naming.value)) return;
    match_.source.warnings.push_back(import_warning(
        fmt::format("{} is not found, and is taken to be {}'s own {}", quote(path_named_by(naming)),
                    match_.dialect->name, quote(text_of(stock.value))),
        "if you have changed that file, put it beside this one", naming.line));
    naming.value = stock.value;
    naming.is_known = true;
  }

  /// A pattern, as `*.yaml`, is for a word that stands alone, which may seem to be one more value
  /// of the flag before it.
  std::optional<Setting> take_word() {
    Source& source = match_.source;
    const auto is_config = [&](const std::string& word) {
      return std::ranges::any_of(match_.dialect->config_files, [&](const std::string& pattern) {
        return pattern.starts_with('*') && fits_pattern(pattern, word);
      });
    };
    if (std::exchange(has_taken_word_, true)) return std::nullopt;
    const auto word = std::ranges::find_if(source.words, is_config);
    if (word != source.words.end()) return Setting{"config", *word, source.line};
    for (Setting& setting : source.settings) {
      auto& values = setting.value;
      // The Trainer's scripts take lists of files, such as those of their data.
      const bool may_hide = source.line > 0 && match_.dialect->section_files.empty();
      if (!may_hide || !values.is_array() || !is_config(text_of(values.back()))) continue;
      Setting naming{"config", values.back(), setting.line};
      values.erase(values.size() - 1);
      if (values.size() == 1) values = Facts(values[0]);
      return naming;
    }
    return std::nullopt;
  }

  bool add_config(const Setting& naming, const std::string& section) {
    const std::string path = path_named_by(naming);
    const bool is_inline = path.starts_with('{');
    const auto file =
        is_inline ? std::optional(shell::FileText{path}) : shell::read_named(path, files_);
    if (!file) {
      match_.lost_configs.push_back(naming);
      return true;
    }
    const bool is_apart = file->first_line == 0 && !is_inline;
    if (is_apart) match_.configs.push_back(path);

    const auto line_of = [&](int own) {
      return file->first_line > 0 ? file->first_line + own - 1 : naming.line;
    };
    try {
      Source config = path.ends_with(".toml") ? read_toml(file->text) : read_document(file->text);
      for (Setting& setting : config.settings) {
        setting.name.insert(0, section);
        setting.line = line_of(setting.line);
        setting.file = is_apart ? path : naming.file;
      }
      std::vector<Setting>& settings = match_.source.settings;
      settings.insert(settings.begin(), config.settings.begin(), config.settings.end());
    } catch (const Failure& failure) {
      Diagnostic fault = failure.diagnostics().front();
      fault.message = fmt::format("in {}, line {}: {}", quote(is_inline ? naming.name : path),
                                  fault.line, fault.message);
      fault.line = line_of(std::max(fault.line, 1));
      throw Failure(fault);
    }
    return true;
  }

  const shell::Files& files_;
  Match& match_;
  bool has_taken_word_ = false;
};

/// The tools that are built on the Trainer have its settings too, and accelerate starts them.
void take_outermost_tool(Match& match) {
  for (;;) {
    const auto all = dialects();
    const auto outer = std::ranges::find_if(all, [&](const Dialect& each) {
      return std::ranges::count(each.outranks, match.dialect->name) > 0 &&
             count_signs(each, each.programs, match.source) > 0;
    });
    if (outer == all.end()) return;
    match.dialect = &*outer;
  }
}

/// Words such as `train.micro_batch_size=2`, which may seem to be values of the flag before them.
void take_assignments(Source& source) {
  std::vector<Setting> found;
  const auto take = [&](const std::string& word) {
    const size_t sign = word.find('=');
    if (sign == word.npos || shell::name_length(word) == 0) return false;
    const std::string text = word.substr(sign + 1);
    const bool is_known = text.find('$') == text.npos;
    Facts value = text.starts_with('[') ? Facts() : typed(text);
    if (value.is_null()) {
      const Source list = read_document("list: " + text);
      value = list.settings.front().value;
    }
    found.push_back({word.substr(0, sign), std::move(value), source.line, is_known});
    return true;
  };
  std::erase_if(source.words, take);
  for (Setting& setting : source.settings) {
    if (!setting.name.starts_with('-') || setting.is_launchers || !setting.value.is_array())
      continue;
    Facts kept = Facts::array();
    for (const Facts& item : setting.value) {
      if (kept.empty() || !take(text_of(item))) kept.push_back(item);
    }
    setting.value = kept.size() == 1 ? Facts(kept[0]) : kept;
  }
  source.settings.insert(source.settings.end(), found.begin(), found.end());
}

}  // namespace

void follow_configs(const shell::Files& files, bool has_named, Match& match) {
  ConfigFollower follower(files, match);
  bool is_deepspeeds = false;
  for (int count = 0; count < kMostConfigs; ++count) {
    if (!has_named) take_outermost_tool(match);
    if (match.dialect->takes_assignments) take_assignments(match.source);
    const Lookup lookup(match.source);
    is_deepspeeds =
        is_deepspeeds ||
        std::ranges::any_of(match.dialect->asks_for_deepspeed, [&](const std::string& name) {
          return lookup.is_on(name) && lookup.find(name.substr(0, name.find('=')))->value != "";
        });
    if (!follower.follow_next() || match.dialect->section_files.empty()) break;
  }
  if (!is_deepspeeds || !match.dialect->on_deepspeed) return;
  match.dialect = match.dialect->on_deepspeed.get();
  // The Trainer fills these in from its own settings.
  std::erase_if(match.source.settings, [](const Setting& each) {
    return each.name.starts_with("deepspeed") && each.value == "auto";
  });
}

}  // namespace meshwright::interop
