#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <variant>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/ir/op_table.h"
#include "planner/ir/text.h"
#include "planner/ir/text_fields.h"

namespace meshwright {
namespace text_form {
namespace {

using Words = std::vector<std::string>;

/// `[a, b]`, on lines of about 100 characters if it is longer.
std::string wrapped(const Words& words, std::string_view indent) {
  constexpr size_t kWidth = 72;
  std::string text = "[";
  size_t line_start = 0;
  for (const std::string& word : words) {
    if (text.size() > 1) {
      const bool breaks = text.size() - line_start + word.size() > kWidth;
      if (breaks) line_start = text.size();
      text += breaks ? fmt::format(",\n{}", indent) : ", ";
    }
    text += word;
  }
  return text + "]";
}

/// With `2..5` for a run of three or more.
std::string rank_list(const std::vector<int64_t>& ranks) {
  Words words;
  for (size_t first = 0, end = 1; first < ranks.size(); first = end++) {
    while (end < ranks.size() && ranks[end] == ranks[end - 1] + 1) ++end;
    if (end - first < 3) end = first + 1;
    words.push_back(end == first + 1 ? fmt::to_string(ranks[first])
                                     : fmt::format("{}..{}", ranks[first], ranks[end - 1]));
  }
  return wrapped(words, "  ");
}

std::string grouping_text(const Grouping& grouping, int64_t world_size) {
  Words parts;
  if (grouping.device_order) {
    for (Rank rank = 0; rank < world_size; ++rank) {
      if (!grouping.has(rank) || grouping.index_of(rank) > 0) continue;
      parts.push_back(rank_list(grouping.members(rank)));
    }
    return fmt::to_string(fmt::join(parts, " "));
  }
  for (const auto [size, stride] : grouping.dims)
    parts.push_back(fmt::format("{}:{}", size, stride));
  if (parts.empty()) return "1:1";
  const auto [size, stride] = grouping.skipped;
  return fmt::format("{}{}", fmt::join(parts, " * "),
                     size > 1 ? fmt::format(" without {}:{}", size, stride) : "");
}

bool is_flat(const Role& role) { return role.code->units.front().block->name.empty(); }

class Printer {
 public:
  explicit Printer(const Program& program) : program_(program), groups_{program.roles_over} {}

  std::string print() {
    std::string rest;
    for (const Phase phase : every<Phase>()) {
      const std::string pacing = fields(program_.pacing[phase], "");
      if (!pacing.empty()) rest += fmt::format("pacing {} {}\n", name_of(phase), pacing);
    }
    for (const Block* block : blocks_of(program_)) {
      if (!block->name.empty()) rest += block_text(*block);
    }
    for (const Role& role : program_.roles) {
      if (!is_flat(role) && !codes_.contains(role.code.get())) rest += code_text(*role.code);
    }
    for (const Role& role : program_.roles) rest += role_text(role);

    // Rows for experts travel over these two.
    if (groups_.contains(Group::ep_etp)) groups_.insert({Group::ep, Group::etp});
    const Mesh& mesh = program_.mesh;
    std::string head = fmt::format("program ranks {}\n", mesh.world_size());
    for (const Group group : groups_) {
      if (group == Group::world || group == Group::host) continue;
      head += fmt::format("group {} = {}\n", mesh.name(group),
                          grouping_text(mesh[group], mesh.world_size()));
    }
    return head + rest;
  }

 private:
  std::string text(Group group) {
    if (!is_comparing_) groups_.insert(group);
    return std::string(program_.mesh.name(group));
  }

  std::string text(const LocalInt& value) {
    const auto group = value.varies_over();
    if (!group) return fmt::to_string(value.largest());
    return fmt::format("{}({})", text(*group), fmt::join(value.by_member(), ", "));
  }

  std::string text(const Size& size) {
    const auto fill = size.fill();
    return (fill ? fmt::format("{} of ", *fill) : "") + text(size.bound());
  }

  static std::string text(const std::string& words) {
    std::string quoted = "\"";
    for (const char letter : words) {
      if (letter == '"' || letter == '\\') quoted += '\\';
      quoted += letter;
    }
    return quoted + '"';
  }

  template <class T>
  std::string text(const std::optional<T>& value) {
    return value ? text(*value) : "";
  }

  template <class Enum>
  static std::string text(const EnumTable<Enum, bool>& set) {
    Words words;
    for (const Enum each : every<Enum>()) {
      if (set[each]) words.emplace_back(name_of(each));
    }
    return fmt::format("[{}]", fmt::join(words, ", "));
  }

  template <class T>
  std::string text(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      return std::string(name_of(value));
    } else if constexpr (std::is_arithmetic_v<T>) {
      return fmt::format("{}", value);
    } else if constexpr (std::ranges::range<T>) {
      Words words;
      words.reserve(value.size());
      for (const auto& each : value) words.push_back(text(each));
      return fmt::format("[{}]", fmt::join(words, ", "));
    } else {
      const std::string listed = fields(value, "");
      return listed.empty() ? "{}" : listed;
    }
  }

  /// `prefix{name = value}` for those that differ from their defaults, if any does.
  template <class T>
  std::string fields(const T& value, std::string_view prefix) {
    Words words;
    for_each_field(value, [&](std::string_view name, const auto& field, const auto& usual) {
      const bool was_comparing = std::exchange(is_comparing_, true);
      const bool differs = this->text(field) != this->text(usual);
      is_comparing_ = was_comparing;
      if (differs) words.push_back(fmt::format("{} = {}", name, this->text(field)));
    });
    return words.empty() ? "" : fmt::format("{}{{{}}}", prefix, fmt::join(words, ", "));
  }

  std::string declaration(const Block& block, ValueId id) {
    const Value& value = block.values[id];
    return fmt::format("%{}: {}{}{}", id, name_of(value.dtype), text(value.shape),
                       fields(value, " "));
  }

  std::string attributes_text(const Op& op) {
    if (definition_of(op.kind).attributes == 0) return "";
    if (has_peers(op)) groups_.insert(group_of(op));
    const auto spell = [&]<class T>(const T& each) -> std::string {
      if constexpr (std::is_same_v<T, std::monostate>) {
        return "";
      } else if constexpr (HasFields<T>) {
        return this->fields(each, " ");
      } else {
        return fmt::format(" {{{}}}", this->text(each));
      }
    };
    return std::visit(spell, op.attributes);
  }

  /// A value is declared by the op that makes it, if no op before that names it.
  std::string op_text(const Op& op, const Block& block, std::vector<bool>& declared, Words& ahead) {
    const auto names = [&](const ValueIds& ids, bool declares) {
      Words words;
      for (const ValueId id : ids) {
        const bool is_new = !declared[id];
        declared[id] = true;
        if (is_new && !declares) ahead[id] = declaration(block, id);
        words.push_back(is_new && declares ? declaration(block, id) : fmt::format("%{}", id));
      }
      return fmt::to_string(fmt::join(words, ", "));
    };
    std::string line(name_of(op.kind));
    if (!op.inputs.empty()) line += fmt::format("({})", names(op.inputs, false));
    if (!op.updates.empty()) line += fmt::format("[{}]", names(op.updates, false));
    if (!op.outputs.empty()) line = fmt::format("{} = {}", names(op.outputs, true), line);
    line += attributes_text(op);
    if (op.stream != Stream::compute) line += fmt::format(" on {}", name_of(op.stream));
    return line + fields(op, " with ");
  }

  /// What stands between a block's braces.
  std::string contents(const Block& block) {
    const bool is_named = !block.name.empty();
    std::vector<bool> declared(block.values.size());
    Words ahead(block.values.size());
    std::string bodies;
    for (const Entry entry : every<Entry>()) {
      if (block.bodies[entry].empty()) continue;
      if (is_named) bodies += fmt::format("  {} {{\n", name_of(entry));
      for (const Op& op : block.bodies[entry]) {
        bodies +=
            fmt::format("{}{}\n", is_named ? "    " : "  ", op_text(op, block, declared, ahead));
      }
      if (is_named) bodies += "  }\n";
    }
    std::string values;
    for (ValueId id = 0; id < std::ssize(block.values); ++id) {
      if (!declared[id]) ahead[id] = declaration(block, id);
      if (!ahead[id].empty()) values += fmt::format("  {}\n", ahead[id]);
    }
    return values + bodies;
  }

  std::string block_text(const Block& block) {
    const size_t number = blocks_.emplace(&block, blocks_.size()).first->second;
    return fmt::format("\nblock b{} {}{} {{\n{}}}\n", number, text(block.name),
                       fields(block, "\nwith "), contents(block));
  }

  std::string code_text(const RoleCode& code) {
    const size_t number = codes_.emplace(&code, codes_.size()).first->second;
    std::string lines = fmt::format("\ncode c{} {{\n", number);
    for (size_t index = 0; const Unit& unit : code.units) {
      lines += fmt::format("  unit {} = b{}{}\n", index++, blocks_.at(unit.block.get()),
                           fields(unit, " "));
    }
    for (const Chunk& chunk : code.chunks) {
      lines += "  chunk {\n";
      for (const Phase phase : every<Phase>()) {
        Words words;
        for (const auto [unit, entry] : chunk[phase]) {
          words.push_back(fmt::format("{} {}", name_of(entry), unit));
        }
        if (words.empty()) continue;
        lines += fmt::format("    {} = {}\n", name_of(phase), wrapped(words, "      "));
      }
      lines += "  }\n";
    }
    return lines + "}\n";
  }

  std::string role_text(const Role& role) {
    const auto& [members, code, first_layers, schedule] = role;
    const Group over = program_.roles_over;
    const std::string head =
        fmt::format("\nrole {}{}", over == Group::world ? "" : text(over), rank_list(members));
    if (is_flat(role)) return fmt::format("{} {{\n{}}}\n", head, contents(*code->units[0].block));
    Words calls;
    calls.reserve(schedule.size());
    for (const auto [phase, chunk, micro_batch] : schedule) {
      calls.push_back(fmt::format("{} {}{}", name_of(phase), micro_batch,
                                  chunk > 0 ? fmt::format(" of {}", chunk) : ""));
    }
    return fmt::format("{} runs c{} from layers {}\n  {}\n", head, codes_.at(code.get()),
                       text(first_layers), wrapped(calls, "   "));
  }

  const Program& program_;
  std::set<Group> groups_;  ///< That the text names.
  bool is_comparing_ = false;
  std::map<const Block*, size_t> blocks_;
  std::map<const RoleCode*, size_t> codes_;
};

}  // namespace
}  // namespace text_form

std::string print_program(const Program& program) { return text_form::Printer(program).print(); }

}  // namespace meshwright
