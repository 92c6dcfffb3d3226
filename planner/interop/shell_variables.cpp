#include "planner/interop/shell_variables.h"

#include <algorithm>
#include <cctype>
#include <sstream>

#include <fmt/format.h>

#include "planner/base/diagnostic.h"
#include "planner/base/document.h"
#include "planner/base/expression.h"
#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/interop/shell_syntax.h"

namespace meshwright::shell {
namespace {

bool is_blank(char letter) { return letter == ' ' || letter == '\t' || letter == '\n'; }

std::string with_each_word_unknown(std::string_view text) {
  std::string marked;
  for (size_t at = 0; at < text.size(); ++at) {
    marked += text[at];
    const auto parts = [&](size_t i) {
      return i == text.size() || is_blank(text[i]) || text[i] == kBreak;
    };
    if (!parts(at) && parts(at + 1)) marked += kUnknown;
  }
  return marked;
}

/// Of a variable, an argument (`1`), or a special parameter (`@`).
size_t parameter_length(std::string_view text) {
  const size_t length = name_length(text);
  return length == 0 && text.find_first_of("0123456789@*#?!$") == 0 ? 1 : length;
}

/// A `${…}` or `$((…))` that is being read, or the whole word.
struct Nest {
  size_t inside_ends;
  size_t ends;
  bool is_arithmetic = false;
  bool in_quotes = false;
  std::string text;
};

}  // namespace

bool is_known(std::string_view value) {
  return value.find(kUnknown) == kNone && value.find(kUnsetStart) == kNone;
}

std::optional<std::string> in_empty_environment(std::string_view value) {
  if (value.find(kUnknown) != kNone) return std::nullopt;
  std::string text;
  bool is_name = false;
  for (const char letter : value) {
    is_name = is_name || letter == kUnsetStart;
    if (!is_name) text += letter;
    is_name = is_name && letter != kUnsetEnd;
  }
  return text;
}

std::string shown(std::string_view value) {
  std::string text(value);
  std::erase_if(text, [](char letter) { return letter == kUnknown || letter == kUnsetEnd; });
  std::ranges::replace(text, kUnsetStart, '$');
  std::ranges::replace(text, kBreak, ' ');
  return text;
}

std::string without_controls(const std::string& script) {
  std::string text = tidied(script);
  std::erase_if(text, [](char c) { return c == '\r' || static_cast<unsigned char>(c) <= kBreak; });
  return text;
}

bool Variables::assign(std::string_view word, bool is_certain) {
  const std::string name(word.substr(0, name_length(word)));
  word.remove_prefix(name.size());
  const bool appends = word.starts_with("+=");
  if (name.empty() || (!appends && !word.starts_with('='))) return false;
  word.remove_prefix(appends ? 2 : 1);

  const auto before = values_.find(name);
  const std::string old = before == values_.end() ? "" : before->second;
  std::string now = appends ? old : "";
  if (word.starts_with('(') && word.ends_with(')')) {
    for (const Statement& row : split_statements(word.substr(1, word.size() - 2))) {
      for (const std::string& element : row.words) {
        for (const std::string& field : fields(element)) now += (now.empty() ? "" : "\x04") + field;
      }
    }
  } else {
    std::string text = value(word);
    std::ranges::replace(text, kBreak, ' ');
    now += text;
  }
  if (!is_certain && now != old) {
    const bool extends = !old.empty() && now.starts_with(old) &&
                         (is_blank(old.back()) || is_blank(now[old.size()]) || appends);
    now = extends ? old + with_each_word_unknown(now.substr(old.size()))
                  : with_each_word_unknown(now.empty() ? old : now);
  }
  spend(now.size());
  set(name, std::move(now));
  return true;
}

void Variables::remember(const std::string& name, Scope& scope) const {
  const auto found = values_.find(name);
  const auto [entry, is_new] = scope.before.try_emplace(name);
  if (is_new && found != values_.end()) entry->second = found->second;
}

void Variables::store(const std::string& name, std::optional<std::string> value) {
  if (value) {
    values_[name] = std::move(*value);
  } else {
    values_.erase(name);
  }
}

void Variables::set(const std::string& name, std::optional<std::string> value) {
  spend(scopes_.size());
  const auto subshell = std::ranges::find_if(scopes_.rbegin(), scopes_.rend(), &Scope::is_subshell);
  if (subshell != scopes_.rend()) remember(name, *subshell);
  store(name, std::move(value));
}

Environment Variables::select(std::span<const std::string> wanted) {
  Environment environment;
  for (const std::string& name : wanted) {
    if (const auto found = values_.find(name); found != values_.end()) {
      spend(found->second.size());
      environment.insert(*found);
    }
  }
  return environment;
}

void Variables::make_local(const std::string& name) {
  if (scopes_.empty()) return;
  spend(lookup(name).size());
  remember(name, scopes_.back());
}

void Variables::close_scope() {
  for (auto& [name, value] : scopes_.back().before) store(name, std::move(value));
  scopes_.pop_back();
}

std::vector<std::string> Variables::fields(std::string_view word) {
  std::istringstream stream(expand(word, true));
  std::vector<std::string> all;
  for (std::string field; std::getline(stream, field, kBreak);) {
    if (!field.empty()) all.push_back(std::move(field));
  }
  return all;
}

std::string Variables::expand(std::string_view word, bool splits) {
  std::vector<Nest> nests{{word.size(), word.size()}};
  const auto substitute = [&](std::string text) {
    spend(text.size());
    if (splits && nests.size() == 1 && !nests[0].in_quotes) {
      std::ranges::replace_if(text, is_blank, kBreak);
    }
    nests.back().text += text;
  };
  for (size_t at = 0; at < word.size();) {
    Nest& nest = nests.back();
    const std::string_view rest =
        word.substr(at, nest.inside_ends - std::min(at, nest.inside_ends));
    const auto end = [&] {
      const size_t length = std::min(end_of_nest(rest, 0), rest.size());
      spend(length);
      return at + length;
    };
    if (rest.empty()) {
      at = nest.ends;
      std::string text = nest.is_arithmetic ? arithmetic(nest.text) : parameter(nest.text);
      nests.pop_back();
      substitute(std::move(text));
    } else if (rest[0] == '\\' && rest.size() > 1) {
      if (rest[1] != '\n') nest.text += rest[1];
      at += 2;
    } else if (rest[0] == '"') {
      nest.in_quotes = !nest.in_quotes;
      ++at;
    } else if (rest[0] == '\'' && !nest.in_quotes) {
      const size_t stop = end();
      nest.text += word.substr(at + 1, stop - std::min(stop, at + 2));
      at = stop;
    } else if (rest.starts_with("$((") || rest.starts_with("${")) {
      const size_t brackets = rest[1] == '(' ? 2 : 1;
      const size_t stop = end();
      nests.push_back({stop - brackets, stop, brackets == 2});
      at += 1 + brackets;
    } else if (rest[0] == '`' || rest.starts_with("$(")) {
      substitute(fmt::format("$(…){}", kUnknown));
      at = end();
    } else if (const size_t length = rest[0] == '$' ? parameter_length(rest.substr(1)) : 0) {
      substitute(lookup(rest.substr(1, length)));
      at += 1 + length;
    } else {
      nest.text += word[at++];
    }
  }
  return nests[0].text;
}

std::string Variables::lookup(std::string_view name) const {
  const auto found = values_.find(name);
  if (found != values_.end()) return found->second;
  return name == "#" ? "0" : fmt::format("{}{}{}", kUnsetStart, name, kUnsetEnd);
}

std::string Variables::parameter(std::string_view inside) {
  const std::string name(inside.substr(0, parameter_length(inside)));
  std::string_view rest = inside.substr(name.size());
  if (rest.starts_with("[@]") || rest.starts_with("[*]")) rest.remove_prefix(3);
  std::string text = lookup(name);
  if (rest.empty()) return text;

  const bool counts_empty = rest.starts_with(':');
  rest.remove_prefix(counts_empty ? 1 : 0);
  if (rest.find_first_of("-=+?") != 0) return fmt::format("${{{}}}{}", name, kUnknown);
  const bool is_set = counts_empty ? in_empty_environment(text) != "" : values_.contains(name);
  std::string other(rest.substr(1));
  if (rest[0] == '+') return is_set ? other : "";
  if (is_set || rest[0] == '?') return text;
  if (rest[0] == '=') set(name, other);
  return other;
}

std::string Variables::arithmetic(std::string_view inside) const {
  std::string python;
  for (size_t at = 0; at < inside.size() && std::ssize(python) < limits::kFileBytes;) {
    const size_t length = name_length(inside.substr(at));
    python += length > 0          ? fmt::format("({})", lookup(inside.substr(at, length)))
              : inside[at] == '/' ? "//"
                                  : std::string(1, inside[at]);
    at += std::max<size_t>(length, 1);
  }
  try {
    return fmt::to_string(evaluate(parse_expression(python, {}), {}));
  } catch (const ExpressionError&) {
    return fmt::format("$((…)){}", kUnknown);
  }
}

void Variables::spend(size_t bytes) {
  spent_ += static_cast<int64_t>(bytes);
  if (spent_ <= limits::kExpandedBytes) return;
  throw Failure(
      Diagnostic{.rule = "input.limit",
                 .message = fmt::format("its variables make this script larger than {}",
                                        format_quantity(limits::kExpandedBytes, Dimension::bytes)),
                 .help = "import only the launch command, with its values written out"});
}

}  // namespace meshwright::shell
