#include "planner/interop/codecs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/interop/facts.h"
#include "planner/interop/settings.h"

namespace meshwright::interop {
namespace {

using Counts = std::vector<int64_t>;

/// Multiplies out `t*3`, `(tt|)*29` and `[0]*3`, and drops the brackets.
std::optional<std::string> multiplied_out(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == ',' || c == '+' || c == '\\'; });
  std::istringstream stream(text);
  std::string out;
  std::vector<size_t> opened;
  size_t last_unit = 0;
  for (char letter = 0; stream >> letter;) {
    if (letter == '(' || letter == '[') {
      opened.push_back(out.size());
    } else if (letter == ')' || letter == ']') {
      if (opened.empty()) return std::nullopt;
      last_unit = opened.back();
      opened.pop_back();
    } else if (letter == '*') {
      const std::string unit = out.substr(std::min(last_unit, out.size()));
      int64_t times = 0;
      if (!(stream >> times) || times < 1 || times > limits::kLayers) return std::nullopt;
      while (--times > 0 && std::ssize(out) <= 4 * limits::kLayers) out += unit;
    } else {
      last_unit = out.size();
      out += letter;
    }
    if (std::ssize(out) > 4 * limits::kLayers) return std::nullopt;
  }
  return out;
}

/// E is the embedding, t a layer, m one of multi-token prediction, and L the loss.
Facts read_megatron_layout(const std::string& text) {
  const auto letters = multiplied_out(text);
  if (!letters || letters->find_first_not_of("EtmL|") != std::string::npos) return nullptr;
  Counts stages{0};
  for (const char letter : *letters) {
    if (letter == '|') stages.push_back(0);
    if (letter == 't') ++stages.back();
  }
  return stages;
}

/// The same as a list for each stage, of `embedding`, `decoder`, `mtp` and `loss`.
Facts read_listed_layout(const Facts& parts) {
  Counts stages;
  for (const Facts& part : parts) stages.push_back(std::ranges::count(part, Facts("decoder")));
  return stages;
}

std::string write_megatron_layout(const Counts& stages, int64_t mtp_layers) {
  std::vector<std::string> parts;
  for (const int64_t count : stages) parts.push_back(count > 0 ? fmt::format("t*{}", count) : "");
  return fmt::format("E{}{}L", fmt::join(parts, "|"), std::string(mtp_layers, 'm'));
}

Facts read_module_names(const Facts& parts) {
  if (!parts.is_array()) return nullptr;
  Counts stages;
  for (const Facts& part : parts) {
    stages.push_back(std::ranges::count_if(part, [](const Facts& name) {
      return ("." + text_of(name)).find(".layers.") != std::string::npos;
    }));
  }
  return stages;
}

/// What a model calls its modules.
struct Modules {
  std::string_view prefix;  ///< Of all but the head.
  std::string_view embedding;
  std::string_view on_every_stage;
  std::string_view head = "lm_head";
};
constexpr Modules kTorchtitanModules{"", "tok_embeddings", ""};
constexpr Modules kOlderTorchtitanModules{"", "tok_embeddings", "", "output"};
constexpr Modules kHubModules{"model.", "embed_tokens", "rotary_emb"};

Facts write_module_names(const Counts& stages, const Modules& modules) {
  const auto named = [&](std::string_view name) {
    return fmt::format("{}{}", modules.prefix, name);
  };
  std::vector<std::vector<std::string>> parts(stages.size());
  parts.front().push_back(named(modules.embedding));
  int64_t layer = 0;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (int64_t i = 0; i < stages[stage]; ++i) {
      parts[stage].push_back(named(fmt::format("layers.{}", layer++)));
    }
    if (!modules.on_every_stage.empty()) parts[stage].push_back(named(modules.on_every_stage));
  }
  parts.back().insert(parts.back().end(), {named("norm"), std::string(modules.head)});
  return parts;
}

/// A 0 or a 1 for each layer, or the period of those with experts. Gives those without.
Facts read_layer_pattern(const Facts& value, int64_t layers) {
  const bool is_period = value.is_number_integer() && value > 0;
  const std::string digits = is_period ? "" : multiplied_out(text_of(value)).value_or("");
  if (!is_period && std::ssize(digits) != layers) return nullptr;
  Counts dense;
  for (int64_t layer = 0; layer < std::min(layers, limits::kLayers); ++layer) {
    if (is_period ? layer % value.get<int64_t>() != 0 : digits[layer] == '0')
      dense.push_back(layer);
  }
  return dense;
}

std::string write_layer_pattern(const Counts& dense, int64_t layers) {
  const auto has_experts = [&](int64_t layer) { return !std::ranges::binary_search(dense, layer); };
  std::vector<std::string> runs;
  for (int64_t start = 0, end = 0; start < layers; start = end) {
    while (end < layers && has_experts(end) == has_experts(start)) ++end;
    runs.push_back(fmt::format("[{:d}]*{}", has_experts(start), end - start));
  }
  return fmt::format("({})", fmt::join(runs, "+"));
}

/// As that, where 1 is a layer with a window. A period ends with its global layer.
Facts read_window_pattern(const Facts& value, int64_t layers) {
  if (!value.is_number_integer() || value <= 0) return read_layer_pattern(value, layers);
  Counts global;
  for (int64_t end = 1; end <= std::min(layers, limits::kLayers); ++end) {
    if (end % value.get<int64_t>() == 0) global.push_back(end - 1);
  }
  return global;
}

/// `127,0` is the keys before a query and those after it. A plan counts the query's own too.
Facts read_left_window(std::string text) {
  std::erase_if(text, [](char c) { return c == '(' || c == ')' || c == ' '; });
  if (!text.ends_with(",0")) return nullptr;
  const Facts before = typed(text.substr(0, text.size() - 2));
  if (!before.is_number_integer() || before < -1) return nullptr;
  return before.get<int64_t>() + 1;
}

Facts read_commas(const std::string& text) {
  std::istringstream stream(text);
  Facts items = Facts::array();
  for (std::string item; std::getline(stream, item, ',');) items.push_back(typed(item));
  return items;
}

/// vLLM's `human_readable_int`: `32k` is 32,000 and `32K` is 32,768.
Facts read_suffixed(const Facts& value) {
  const std::string text = text_of(value);
  const size_t suffix = text.empty() ? text.npos : std::string_view("kKmM").find(text.back());
  if (suffix == text.npos) return value;
  const Facts number = typed(text.substr(0, text.size() - 1));
  if (!number.is_number() || number < 0 || number > 1e9) return value;
  constexpr std::array kFactors{1e3, 0x1p10, 1e6, 0x1p20};
  return std::llround(number.get<double>() * kFactors[suffix]);
}

/// Null unless `translate` knows every item.
template <class Translate>
Facts each_translated(const Facts& items, Translate translate) {
  Facts all = Facts::array();
  for (const Facts& item : items) {
    const Facts word = translate(item);
    if (word.is_null()) return nullptr;
    for (const Facts& each : word) {
      if (std::ranges::count(all, each) == 0) all.push_back(each);
    }
  }
  return all;
}

/// The items of a list, and the words of a text that blanks or commas separate.
Facts words_among(const Facts& value) {
  Facts all = Facts::array();
  for (const Facts& item : value) {
    std::string text = text_of(item);
    std::ranges::replace(text, ',', ' ');
    std::istringstream words(text);
    for (std::string word; words >> word;) all.push_back(typed(word));
  }
  return all;
}

/// PEFT takes a text for a regular expression. That of axolotl's examples names the same modules in
/// every layer: `model.layers.[\d]+.(mlp|self_attn).(up|q)_proj`. Any other is left as it is.
Facts projections_in(const Facts& value) {
  constexpr std::string_view kEnd = ")_proj";
  const std::string text = text_of(value);
  const size_t layers = text.find(R"(layers.[\d]+.)");
  const size_t open = text.rfind('(');
  if (!value.is_string() || layers == text.npos || open == text.npos || open < layers ||
      !text.ends_with(kEnd) || text.find("vis") < layers) {
    return value;
  }
  std::istringstream stems(text.substr(open + 1, text.size() - kEnd.size() - open - 1));
  Facts modules = Facts::array();
  for (std::string stem; std::getline(stems, stem, '|');) modules.push_back(stem + "_proj");
  return modules;
}

Facts read_adapted_modules(const Facts& value) {
  const Facts modules = words_among(projections_in(value));
  if (modules == Facts::array({"all"})) return Facts::array({"all-linear"});
  const bool are_names = std::ranges::all_of(modules, [](const Facts& each) {
    return each.is_string() && text_of(each).find_first_of("*|()[]\\^$") == std::string::npos;
  });
  return are_names && !modules.empty() ? modules : Facts();
}

/// `0,1,2`, or DeepSpeed's `localhost:0,1,2`.
Facts count_devices(const Facts& value) {
  const size_t count = words_among(value).size();
  return count > 0 && text_of(value).find('@') == std::string::npos ? Facts(count) : Facts();
}

constexpr std::string_view kExpandable = "expandable_segments:True";

bool expands_segments(std::string options) {
  std::erase(options, ' ');
  return lower_case(options).find(lower_case(kExpandable)) != std::string::npos;
}

/// PyYAML and the parser of transformers take all of these for truth values.
std::string_view as_truth(std::string_view word) {
  if (std::ranges::count(names("yes", "y", "t", "on", "1"), word) > 0) return "true";
  return std::ranges::count(names("no", "n", "f", "off", "0"), word) > 0 ? "false" : word;
}

Facts their_word(const Entry& entry, const Facts& ours) {
  for (const auto& word : entry.words.items()) {
    if (word.value() == ours) return typed(word.key());
  }
  return nullptr;
}

Facts our_word(const Entry& entry, const Facts& theirs) {
  for (const auto& word : entry.words.items()) {
    if (same_word(word.key(), theirs)) return word.value();
  }
  return nullptr;
}

}  // namespace

bool same_word(const Facts& one, const Facts& other) {
  if (one == other) return true;
  const std::string first = lower_case(text_of(one));
  const std::string second = lower_case(text_of(other));
  return first == second || as_truth(first) == second || first == as_truth(second);
}

bool says_no(const Facts& value) { return !value.is_number() && same_word(value, false); }

bool selects(const Entry& entry, const Facts& value) {
  if (entry.codec == Codec::each_word) return is_one_of(words_among(value), entry.value);
  const Facts stated = value.is_null() ? Facts(true) : value;
  return same_word(entry.value, stated.is_array() && !stated.empty() ? stated[0] : stated);
}

bool is_one_of(const Facts& choices, const Facts& value) {
  return same_word(choices, value) ||
         (choices.is_array() &&
          std::ranges::any_of(choices, [&](const Facts& each) { return same_word(each, value); }));
}

bool facts_match(const Facts& where, const Facts& facts) {
  for (const auto& each : where.items()) {
    if (!is_one_of(each.value(), facts.value(each.key(), Facts()))) return false;
  }
  return true;
}

Facts encode(const Entry& entry, const Facts& value, const Facts& facts) {
  if (Facts word = their_word(entry, value); !word.is_null() && entry.codec != Codec::each_word) {
    return word;
  }
  switch (entry.codec) {
    case Codec::each_word:
      return value.is_array() ? each_translated(value, std::bind_front(their_word, entry))
                              : Facts();
    case Codec::plain: return entry.words.is_null() ? value : Facts();
    case Codec::commas: return fmt::to_string(fmt::join(value.get<Counts>(), ","));
    case Codec::megatron_layout:
      return write_megatron_layout(value.get<Counts>(),
                                   count_of(facts, "model.mtp_layers").value_or(0));
    case Codec::module_names: return write_module_names(value.get<Counts>(), kTorchtitanModules);
    case Codec::hub_module_names: return write_module_names(value.get<Counts>(), kHubModules);
    case Codec::output_module_names:
      return write_module_names(value.get<Counts>(), kOlderTorchtitanModules);
    case Codec::left_window: return fmt::format("{},0", value.get<int64_t>() - 1);
    case Codec::window_pattern:
    case Codec::layer_pattern:
      return write_layer_pattern(value.get<Counts>(), count_of(facts, "model.layers").value_or(0));
    case Codec::devices:
    case Codec::above_one: return nullptr;
    case Codec::allocator: return value == true ? Facts(kExpandable) : Facts();
    case Codec::adapted_modules:
    case Codec::suffixed: return value;
  }
  return nullptr;
}

Facts decode(const Entry& entry, const Facts& value, const Facts& facts) {
  if (Facts word = our_word(entry, value); !word.is_null() && entry.codec != Codec::each_word) {
    return word;
  }
  switch (entry.codec) {
    case Codec::each_word: return each_translated(value, std::bind_front(our_word, entry));
    case Codec::plain: return entry.words.is_null() ? value : Facts();
    case Codec::commas: return read_commas(text_of(value));
    case Codec::megatron_layout:
      return value.is_array() && !value.empty() && value[0].is_array()
                 ? read_listed_layout(value)
                 : read_megatron_layout(text_of(value));
    case Codec::module_names:
    case Codec::output_module_names:
    case Codec::hub_module_names: return read_module_names(value);
    case Codec::layer_pattern:
      return read_layer_pattern(value, count_of(facts, "model.layers").value_or(0));
    case Codec::window_pattern:
      return read_window_pattern(value, count_of(facts, "model.layers").value_or(0));
    case Codec::left_window: return read_left_window(text_of(value));
    case Codec::allocator: return expands_segments(text_of(value));
    case Codec::devices: return count_devices(value);
    case Codec::adapted_modules: return read_adapted_modules(value);
    case Codec::above_one: return value.is_number() ? Facts(value > 1) : Facts();
    case Codec::suffixed:
      return read_suffixed(value.is_array() && !value.empty() ? value[0] : value);
  }
  return nullptr;
}

}  // namespace meshwright::interop
