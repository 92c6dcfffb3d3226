#include "planner/models/skipped_modules.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/enum_table.h"

namespace meshwright {
namespace {

constexpr size_t kLongestEntry = 400;

/// The lists that hold a backbone's layers, and the modules that may hold such a list.
constexpr auto kLayerLists =
    names("layers", "h", "blocks", "transformer_blocks", "single_transformer_blocks");
constexpr auto kBackboneModules = names("model", "language_model", "backbone", "transformer", "*");

std::vector<std::string> pieces_of(const std::string& text, char separator) {
  std::vector<std::string> pieces;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream, piece, separator);) pieces.push_back(piece);
  return pieces;
}

/// A regular expression as wildcards, one for each of its alternatives. None if it has more than
/// one group, or anything else that a wildcard cannot say.
std::vector<std::string> as_wildcards(std::string text) {
  using Change = std::pair<std::string_view, std::string_view>;
  for (const auto& [from, to] : {Change{"\\.", "\n"}, Change{".*", "*"}, Change{".+", "*"},
                                 Change{"\\d+", "*"}, Change{"[0-9]+", "*"}, Change{"(?:", "("},
                                 Change{"^", ""}, Change{"$", ""}, Change{"\n", "."}}) {
    for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) {
      text.replace(at, from.size(), to);
    }
  }
  const size_t open = text.find('(');
  const size_t close = text.find(')', open);
  std::vector<std::string> all{text};
  if (close != text.npos) {
    all = pieces_of(text.substr(open + 1, close - open - 1), '|');
    for (std::string& each : all)
      each = fmt::format("{}{}{}", text.substr(0, open), each, text.substr(close + 1));
  }
  const auto is_wildcard = [](const std::string& each) {
    return each.find_first_of("()[]{}|?+\\") == each.npos;
  };
  return std::ranges::all_of(all, is_wildcard) ? all : std::vector<std::string>{};
}

bool is_layer_number(const std::string& word) {
  return !word.empty() && word.find_first_not_of("0123456789*") == word.npos;
}

struct LayerModule {
  std::string layer;  ///< `*` for all.
  std::string name;   ///< Within it. `*` for the whole layer.
};

/// Nothing for a module of an encoder, or of another numbered list.
std::optional<LayerModule> layer_module(const std::string& pattern) {
  const std::vector<std::string> words = pieces_of(pattern, '.');
  const auto list = std::ranges::find_first_of(words, kLayerLists);
  if (list == words.end() || list + 1 == words.end() || !is_layer_number(list[1])) {
    const auto is_number = [](const std::string& word) {
      return word != "*" && is_layer_number(word);
    };
    if (std::ranges::any_of(words, is_number)) return std::nullopt;
    return LayerModule{"*", pattern};
  }
  const auto holds_backbone = [](const std::string& word) {
    return std::ranges::count(kBackboneModules, word) > 0;
  };
  if (!std::all_of(words.begin(), list, holds_backbone)) return std::nullopt;
  if (list + 2 == words.end()) return LayerModule{list[1], "*"};
  return LayerModule{list[1], fmt::format("{}", fmt::join(list + 2, words.end(), "."))};
}

/// Vectors, routers and the ends of a model are never quantized.
bool goes_without_saying(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  return name.ends_with("norm") || name.ends_with("bias") || name.ends_with(".gate") ||
         std::ranges::any_of(names("router", "lm_head", "embed_tokens"), has);
}

}  // namespace

SkippedModules skipped_modules(std::span<const std::string> listed, int64_t layers) {
  struct Mentions {
    std::string first;
    std::set<std::string> layers;
  };
  SkippedModules skipped;
  const auto leave = [&](const std::string& entry) {
    if (skipped.not_followed.empty()) skipped.not_followed = entry;
  };
  std::map<std::string, Mentions> modules;
  for (const std::string& entry : listed) {
    std::vector<std::string> patterns;
    if (entry.size() <= kLongestEntry) {
      patterns = entry.starts_with("re:") ? as_wildcards(entry.substr(3)) : std::vector{entry};
    }
    if (patterns.empty()) leave(entry);
    for (const std::string& pattern : patterns) {
      const auto module = layer_module(pattern);
      if (!module || module->name.empty() || goes_without_saying(module->name)) continue;
      modules.try_emplace(module->name, Mentions{entry}).first->second.layers.insert(module->layer);
    }
  }
  // In a hybrid as few as a tenth of the layers have attention, and a list that names it in those
  // names it in all. Whole layers that are left out are a model's first few or its last.
  for (const auto& [name, mentions] : modules) {
    const int64_t count = std::ssize(mentions.layers);
    const bool is_in_all = mentions.layers.contains("*") || count >= layers ||
                           (name != "*" && count > 1 && 10 * count >= layers);
    if (is_in_all && skipped.of_layers.size() < kMostSkipped) {
      skipped.of_layers.push_back(name);
    } else {
      leave(mentions.first);
    }
  }
  return skipped;
}

}  // namespace meshwright
