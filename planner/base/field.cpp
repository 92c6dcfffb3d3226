#include "planner/base/field.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"

namespace meshwright {
namespace {

std::string_view example_of(Dimension dimension) {
  switch (dimension) {
    case Dimension::bytes: return "`75GiB` or `80GB`";
    case Dimension::bandwidth: return "`400Gb/s` (bits) or `50GB/s` (bytes)";
    case Dimension::flops: return "`989TFLOP/s`";
    case Dimension::seconds: return "`1.5s` or `20ms`";
    case Dimension::power: return "`500W`";
  }
  return {};
}

/// `4.000` is four to a program, and four thousand in much of the world.
bool may_group_thousands(std::string_view text) {
  return text.ends_with(".000") && text.size() <= std::size("999.000") - 1 && text != "0.000";
}

std::string help_for_unknown_key(std::string_view key, std::span<const std::string_view> known) {
  // In braces, YAML reads `tp:2` as a key without a value, and `8,192` as 8 and a key `192`.
  if (key.find_first_of(":=") != std::string_view::npos) {
    return "write `key: value`, with a space after the colon";
  }
  if (parse_number(key)) return "a comma ends a value; write `8192` or `8_192`, and `1.5`";
  return suggest(key, known);
}

}  // namespace

void redirect_misplaced_keys(Findings& findings) {
  for (Diagnostic& diagnostic : findings.diagnostics) {
    if (diagnostic.rule != "input.unknown_key") continue;
    const std::string key = diagnostic.key.substr(diagnostic.key.rfind('.') + 1);
    // `tp` is also a key of `layout.groups`, but the section nearest the top is the likely one.
    std::multimap<int64_t, std::string> homes;
    for (auto [each, end] = findings.homes.equal_range(key); each != end; ++each) {
      homes.emplace(std::ranges::count(each->second, '.'), each->second);
    }
    if (homes.empty() || homes.count(homes.begin()->first) > 1) continue;
    const std::string& home = homes.begin()->second;
    diagnostic.help = home.empty()
                          ? fmt::format("`{}` belongs at the top level, with no indentation", key)
                          : fmt::format("`{}` belongs under `{}`, indented below it", key, home);
  }
}

Field::Field(const YAML::Node& node, std::string key, int line, Findings& findings)
    : node_(node), key_(std::move(key)), line_(line), findings_(&findings) {}

void Field::tell(const Ask& ask) const {
  if (findings_->observer) findings_->observer(node_, ask);
}

bool Field::require_scalar() const {
  if (!node_.IsScalar()) reject_type("a single value", "remove the brackets or the nested keys");
  return node_.IsScalar();
}

std::optional<std::string> Field::scalar() const {
  tell({Ask::text});
  return require_scalar() ? std::optional(node_.Scalar()) : std::nullopt;
}

std::optional<std::string> Field::text() const {
  tell({Ask::text});
  return word();
}

std::optional<std::string> Field::word() const {
  if (!require_scalar()) return std::nullopt;
  // yaml-cpp lets an open quote swallow the rest of the file, whose last line break it keeps.
  const std::string& value = node_.Scalar();
  if (value.empty() || value.ends_with(' ') || value.ends_with('\n')) {
    reject("input.value",
           fmt::format("`{}` is {}", key_,
                       value.empty() ? "empty" : shown() + ", which ends in white space"),
           "give a word or a path on one line, and close any quote");
    return std::nullopt;
  }
  return value;
}

std::optional<bool> Field::boolean() const {
  tell({Ask::boolean});
  bool value = false;
  if (YAML::convert<bool>::decode(node_, value)) return value;
  reject_type("true or false", "write `true` or `false`");
  return std::nullopt;
}

std::optional<int64_t> Field::integer(int64_t least, int64_t most) const {
  tell({Ask::integer, {}, static_cast<double>(least), static_cast<double>(most)});
  const auto value = parse_number(node_.Scalar());
  if (!value || *value != std::floor(*value) || may_group_thousands(node_.Scalar())) {
    reject_type("a whole number", "write it in digits, as in `4096` or `4_096`");
    return std::nullopt;
  }
  if (*value >= static_cast<double>(least) && *value <= static_cast<double>(most)) {
    return static_cast<int64_t>(*value);
  }
  reject("input.range", fmt::format("`{}` is {}, which is out of range", key_, shown()),
         fmt::format("use a number from {} to {}", least, format_count(most)));
  return std::nullopt;
}

std::optional<double> Field::number(double least, double most) const {
  tell({Ask::number, {}, least, most});
  const auto value = parse_number(node_.Scalar());
  if (!value) {
    reject_type("a number", "write it with a decimal point, as in `1.0` or `1e-5`");
    return std::nullopt;
  }
  if (*value >= least && *value <= most) return value;
  reject("input.range", fmt::format("`{}` is {}, which is out of range", key_, shown()),
         fmt::format("use a number from {:g} to {:g}", least, most));
  return std::nullopt;
}

std::optional<double> Field::quantity(Dimension dimension, double least) const {
  tell({Ask::quantity, {std::string(example_of(dimension))}});
  const auto value = parse_quantity(node_.Scalar(), dimension);
  if (!value) {
    reject_type("a number with a unit", fmt::format("write it like {}", example_of(dimension)));
    return std::nullopt;
  }
  if (*value >= least && *value <= limits::kQuantity) return value;
  reject("input.range", fmt::format("`{}` is {}, which is out of range", key_, shown()),
         *value < least ? fmt::format("use at least {}", format_quantity(least, dimension))
                        : "no hardware comes near this; check the unit");
  return std::nullopt;
}

std::optional<std::vector<Field>> Field::list() const {
  tell({Ask::list});
  if (!node_.IsSequence()) {
    reject_type("a list", "put the items in brackets, as in `[a, b]`");
    return std::nullopt;
  }
  std::vector<Field> items;
  for (const YAML::Node& item : node_) {
    if (item.IsNull()) {
      reject("input.type", fmt::format("`{}` has an empty item", key_), "fill it in or remove it");
      return std::nullopt;
    }
    items.emplace_back(item, key_, item.Mark().line + 1, *findings_);
  }
  return items;
}

std::optional<std::vector<Field>> Field::one_or_more() const {
  return node_.IsScalar() ? std::vector{*this} : list();
}

std::optional<size_t> Field::choice(std::span<const std::string_view> built,
                                    std::span<const std::string_view> planned) const {
  tell({Ask::choice, {built.begin(), built.end()}});
  const auto written = this->word();
  if (!written) return std::nullopt;
  const std::string word = lower_case(*written);
  if (const auto found = std::ranges::find(built, word); found != built.end()) {
    return found - built.begin();
  }
  if (std::ranges::find(planned, word) != planned.end()) {
    reject("input.unsupported", fmt::format("`{}: {}` is not built yet", key_, word),
           fmt::format("use one of: {}", fmt::join(built, ", ")));
  } else {
    reject("input.value", fmt::format("{} is not a value of `{}`", shown(), key_),
           suggest(word, built));
  }
  return std::nullopt;
}

void Field::reject(std::string rule, std::string message, std::string help) const {
  Diagnostics& found = findings_->diagnostics;
  if (std::ssize(found) == limits::kFaults) {
    found.push_back({.rule = "input.limit",
                     .message = fmt::format("reading stops after {} faults", limits::kFaults),
                     .help = "check that this is the right file, then mend these first",
                     .line = line_});
    throw Failure(found);
  }
  found.push_back({.rule = std::move(rule),
                   .key = key_,
                   .message = std::move(message),
                   .help = std::move(help),
                   .line = line_});
}

void Field::warn(std::string rule, std::string message, std::string help) const {
  reject(std::move(rule), std::move(message), std::move(help));
  findings_->diagnostics.back().severity = Severity::warning;
}

std::string Field::shown() const {
  return node_.IsMap() ? "a mapping" : node_.IsSequence() ? "a list" : quote(node_.Scalar());
}

void Field::reject_type(std::string_view wanted, std::string help) const {
  if (!*this) return;
  reject("input.type", fmt::format("`{}` must be {}, not {}", key_, wanted, shown()),
         std::move(help));
}

Section::Section(const Field& field) : self_(field) {
  if (!field.is_mapping()) {
    field.reject_type("a mapping", "write `key: value` pairs, indented below it or in braces");
    return;
  }
  // Depth first: a mapping's own keys win over merged ones, and an earlier merge over a later one.
  std::vector<YAML::Node> pending{field.node_};
  std::vector<YAML::Node> merged;
  while (!pending.empty()) {
    const YAML::Node mapping = pending.back();
    pending.pop_back();
    if (std::ranges::any_of(merged, [&](const YAML::Node& seen) { return seen.is(mapping); }))
      continue;
    if (!mapping.IsMap() || std::ssize(merged) > limits::kMerges) {
      field.reject("input.type", fmt::format("`<<` takes up to {} mappings", limits::kMerges),
                   "write the keys out");
      return;
    }
    merged.push_back(mapping);
    const std::vector<YAML::Node> bases = collect(mapping);
    std::ranges::reverse_copy(bases, std::back_inserter(pending));
  }
}

std::vector<YAML::Node> Section::collect(const YAML::Node& mapping) {
  std::set<std::string> seen;
  std::vector<YAML::Node> bases;
  for (const auto& entry : mapping) {
    const std::string& key = entry.first.Scalar();
    const Field field(entry.second, path(key), entry.first.Mark().line + 1, *self_.findings_);
    if (!entry.first.IsScalar()) {
      field.reject("input.type", "a key must be a word", "write `key: value`");
    } else if (key == "<<" && entry.second.IsSequence()) {
      for (const YAML::Node& base : entry.second) bases.push_back(base);
    } else if (key == "<<") {
      bases.push_back(entry.second);
    } else if (!seen.insert(key).second) {
      field.reject("input.duplicate_key", fmt::format("{} is written twice", quote(field.key())),
                   "keep one of them");
    } else if (entries_.emplace(key, field).second) {
      self_.findings_->lines.emplace(field.key(), field.line_);
    }
  }
  return bases;
}

Field Section::operator[](std::string_view key) {
  if (std::ranges::find(known_, key) == known_.end()) {
    known_.push_back(key);
    self_.tell({Ask::key, {std::string(key)}});
    self_.findings_->homes.emplace(key, self_.key());
  }
  if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
  return {YAML::Node(), path(key), self_.line_, *self_.findings_};
}

Field Section::required(std::string_view key, std::string_view example) {
  Field field = (*this)[key];
  if (!field && self_.is_mapping()) {
    field.reject("input.missing_key", fmt::format("`{}` is missing", field.key()),
                 fmt::format("add it, as in `{}: {}`", key, example));
  }
  return field;
}

void Section::reject_unknown_keys() const {
  for (const auto& [key, field] : entries_) {
    if (std::ranges::find(known_, key) != known_.end()) continue;
    field.reject("input.unknown_key", fmt::format("unknown key {}", quote(field.key())),
                 help_for_unknown_key(key, known_));
  }
}

std::string Section::path(std::string_view key) const {
  return self_.key().empty() ? std::string(key) : fmt::format("{}.{}", self_.key(), key);
}

}  // namespace meshwright
