#include "ui/gui/state/yaml_tree.h"

#include <algorithm>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "planner/base/diagnostic.h"
#include "planner/base/document.h"

namespace meshwright::gui {
namespace {

using Lines = std::span<const std::string>;

/// `depth` bounds the recursion, also where an alias names its own parent.
Tree tree_down_to(const YAML::Node& node, int depth) {
  if (node.IsNull() || depth == 0) return nullptr;
  if (node.IsScalar()) {
    const Tree typed = Tree::parse(node.Scalar(), nullptr, false);
    const bool is_typed = node.Tag() != "!" && (typed.is_number() || typed.is_boolean());
    return is_typed ? typed : Tree(node.Scalar());
  }
  Tree tree = node.IsMap() ? Tree::object() : Tree::array();
  for (const auto& entry : node) {
    if (node.IsSequence()) {
      tree.push_back(tree_down_to(entry, depth - 1));
    } else {
      tree[entry.first.Scalar()] = tree_down_to(entry.second, depth - 1);
    }
  }
  if (!tree.contains("<<")) return tree;
  const Tree merged = tree["<<"].is_array() ? tree["<<"] : Tree::array({tree["<<"]});
  tree.erase("<<");
  for (const Tree& mapping : merged) {
    for (const auto& item : mapping.items()) tree.emplace(item.key(), Tree(item.value()));
  }
  return tree;
}

/// Whatever the order of their keys.
bool are_alike(const Tree& one, const Tree& other) {
  return nlohmann::json(one) == nlohmann::json(other);
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    lines.push_back(line.substr(0, line.find_last_not_of('\r') + 1));
  }
  return lines;
}

/// With the spaces before it. Empty if the line has none.
std::string comment_of(const std::string& line) {
  char quote = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    const char before = at == 0 ? ' ' : line[at - 1];
    if (quote != 0) {
      if (line[at] == quote && before != '\\') quote = 0;
    } else if (line[at] == '#' && (before == ' ' || before == '\t')) {
      return line.substr(at == 0 ? 0 : line.find_last_not_of(" \t", at - 1) + 1);
    } else if ((line[at] == '"' || line[at] == '\'') &&
               std::string_view(" [{,").find(before) != std::string_view::npos) {
      quote = line[at];
    }
  }
  return {};
}

bool holds_no_value(const std::string& line) {
  const size_t first = line.find_first_not_of(' ');
  return first == std::string::npos || line[first] == '#' || line == "..." || line == "---";
}

/// Copies a document line by line, and writes anew the entries that differ from what is wanted.
class Patcher {
 public:
  /// With `expands_aliases`, those that may have an anchor, an alias or a merge count as different.
  explicit Patcher(std::vector<std::string> lines, bool expands_aliases = false)
      : old_(std::move(lines)), expands_aliases_(expands_aliases) {}

  std::vector<std::string> patch(const YAML::Node& document, const Tree& wanted) && {
    patch_mapping(document, wanted, old_.size());
    copy_until(old_.size());
    return std::move(new_);
  }

  /// The comments, and below them all of `wanted`.
  std::vector<std::string> replace(const Tree& wanted) && {
    keep_comments_until(old_.size(), 0);
    if (wanted.empty()) write("version", 1, 0);
    for (const auto& item : wanted.items()) write(item.key(), item.value(), 0);
    return std::move(new_);
  }

 private:
  /// `mapping` has a line for each key, and ends before the line `end`.
  void patch_mapping(const YAML::Node& mapping, const Tree& wanted, size_t end) {
    const Tree before = tree_of(mapping);
    const int indent = mapping.begin()->first.Mark().column;
    for (auto next = mapping.begin(); next != mapping.end();) {
      const YAML::Node key = next->first;
      const YAML::Node value = next->second;
      copy_until(std::min<size_t>(key.Mark().line, end));
      // The comments below an entry belong to the next.
      size_t last = ++next == mapping.end() ? end : std::min<size_t>(next->first.Mark().line, end);
      while (last > at_ && holds_no_value(old_[last - 1])) --last;

      const std::string& name = key.Scalar();
      if (last <= at_) continue;
      if (!wanted.contains(name)) {
        name == "<<" && !expands_aliases_ ? copy_until(last) : keep_comments_until(last, indent);
      } else if (are_alike(before.at(name), wanted.at(name)) && !is_expanded(last)) {
        copy_until(last);
      } else if (is_block_below(key, value) && wanted.at(name).is_object()) {
        patch_mapping(value, wanted.at(name), last);
      } else {
        write(name, wanted.at(name), indent, comment_of(old_[at_++]));
        keep_comments_until(last, indent);
      }
    }
    for (const auto& item : wanted.items()) {
      const bool is_merged = !expands_aliases_ && before.contains(item.key()) &&
                             are_alike(before.at(item.key()), item.value());
      if (!mapping[item.key()] && !is_merged) write(item.key(), item.value(), indent);
    }
  }

  [[nodiscard]] bool is_expanded(size_t end) const {
    return expands_aliases_ &&
           std::ranges::any_of(Lines(old_).subspan(at_, end - at_), [](const std::string& line) {
             return line.find_first_of("&*<") < line.size() - comment_of(line).size();
           });
  }

  /// An alias has the marks of its anchor, which is above.
  static bool is_block_below(const YAML::Node& key, const YAML::Node& value) {
    return value.IsMap() && value.Style() == YAML::EmitterStyle::Block &&
           value.begin()->first.Mark().line > key.Mark().line;
  }

  /// On one line if it fits, or else with a line for each key.
  void write(const std::string& name, const Tree& value, int indent, std::string comment = {}) {
    constexpr size_t kLongestLine = 80;
    YAML::Node entry;
    entry[name] = node_of(value);
    if (value.is_object() && YAML::Dump(entry).size() > kLongestLine) {
      entry[name].SetStyle(YAML::EmitterStyle::Block);
    }
    for (const std::string& line : lines_of(YAML::Dump(entry))) {
      new_.push_back(std::string(indent, ' ') + line + std::exchange(comment, {}));
    }
  }

  void copy_until(size_t end) {
    for (; at_ < end; ++at_) new_.push_back(old_[at_]);
  }

  void keep_comments_until(size_t end, int indent) {
    for (; at_ < end; ++at_) {
      const std::string comment = comment_of(old_[at_]);
      if (comment.empty()) continue;
      new_.push_back(std::string(indent, ' ') + comment.substr(comment.find('#')));
    }
  }

  std::vector<std::string> old_;
  bool expands_aliases_;
  size_t at_ = 0;  ///< The first line of `old_` that has not been dealt with.
  std::vector<std::string> new_;
};

bool reads_as(const std::string& text, const Tree& wanted) {
  try {
    return are_alike(tree_of(parse_document(text)), wanted);
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace

Tree tree_of(const YAML::Node& node) { return tree_down_to(node, 12); }

YAML::Node node_of(const Tree& tree) { return YAML::Load(json_text(tree)); }

std::string json_text(const Tree& tree, int indent) {
  return tree.dump(indent, ' ', false, Tree::error_handler_t::replace);
}

std::string rewritten(const std::string& text, const Tree& wanted) {
  const std::string_view line_end = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  const auto joined = [&](Lines lines) {
    return fmt::format("{}{}", fmt::join(lines, line_end), line_end);
  };
  const std::vector<std::string> lines = lines_of(tidied(text));
  if (const YAML::Node document = parse_document(text);
      document.Style() == YAML::EmitterStyle::Block) {
    for (const bool expands_aliases : {false, true}) {
      std::string patched = joined(Patcher(lines, expands_aliases).patch(document, wanted));
      if (reads_as(patched, wanted)) return patched;
    }
  }
  return joined(Patcher(lines).replace(wanted));
}

}  // namespace meshwright::gui
