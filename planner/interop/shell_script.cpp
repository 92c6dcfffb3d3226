#include "planner/interop/shell_script.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/diagnostic.h"
#include "planner/base/enum_table.h"
#include "planner/interop/shell_conditions.h"
#include "planner/interop/shell_syntax.h"

namespace meshwright::shell {
namespace {

/// An `if`, a loop or a `case` that is open.
struct Block {
  Truth outer;              ///< Whether the block is reached,
  Truth branch;             ///< whether its current branch then is,
  Truth taken = Truth::no;  ///< and whether an earlier one was.
  std::string subject;      ///< Of a `case`.
  bool wants_pattern = false;
};

struct Function {
  std::vector<Statement> body;
  bool is_called = false;
  bool is_running = false;
};

/// A subshell, a call, or a command with variables of its own.
struct Scope {
  size_t blocks;  ///< Those that were open before it.
  Function* function = nullptr;
};

/// Stands in the queue after the last statement of a scope.
constexpr std::string_view kEndOfScope = "end";

bool opens_braces(const Statement& statement) {
  return !statement.words.empty() && statement.words[0] == "{";
}

class Reader {
 public:
  Reader(std::span<const std::string> wanted, Variables& variables, Files& files, bool doubts)
      : wanted_(wanted), variables_(variables), files_(files), doubts_(doubts) {}

  std::vector<Command> run(std::string_view script) && {
    std::ranges::move(split_statements(script), std::back_inserter(pending_));
    read_pending();
    // Another script may call these.
    for (auto& [name, function] : functions_) {
      if (function.is_called) continue;
      enter(true, Truth::yes);
      call(function, {}, Truth::yes);
      read_pending();
    }
    return std::move(commands_);
  }

 private:
  [[nodiscard]] Truth reached() const {
    return std::min(blocks_.back().outer, blocks_.back().branch);
  }

  void read_pending() {
    while (!pending_.empty()) {
      const Statement statement = std::move(pending_.front());
      pending_.pop_front();
      if (statement.ends_with == kEndOfScope) {
        leave();
      } else if (!define(statement)) {
        read(statement);
      }
    }
  }

  void open_scope(bool is_subshell, Truth runs) {
    scopes_.push_back({blocks_.size()});
    blocks_.push_back({runs, Truth::yes});
    variables_.open_scope(is_subshell);
  }

  /// The scope holds whatever is put at the front of the queue after this.
  void enter(bool is_subshell, Truth runs) {
    open_scope(is_subshell, runs);
    pending_.push_front({.ends_with = std::string(kEndOfScope)});
  }

  void leave() {
    if (scopes_.empty()) return;
    if (scopes_.back().function != nullptr) scopes_.back().function->is_running = false;
    blocks_.resize(std::min(blocks_.size(), scopes_.back().blocks));
    variables_.close_scope();
    scopes_.pop_back();
  }

  /// Takes `name() { … }` or `function name { … }` off the queue.
  bool define(const Statement& head) {
    Words words = head.words;
    const bool has_keyword = words.size() > 1 && words[0] == "function";
    const bool has_brackets = head.ends_with == "(" && pending_.size() > 1 &&
                              pending_[0].words.empty() && pending_[0].ends_with == ")";
    if (!has_keyword && !(has_brackets && words.size() == 1)) return false;
    if (has_keyword) words = words.subspan(1);
    if (has_brackets) pending_.pop_front();
    if (words.size() > 1) {
      pending_.push_front({{words.begin() + 1, words.end()}, head.ends_with, head.last_line});
    }
    if (pending_.empty() || !opens_braces(pending_.front())) return true;

    std::vector<Statement> body;
    for (int64_t depth = 0; !pending_.empty() && pending_.front().ends_with != kEndOfScope;) {
      const Statement& next = body.emplace_back(std::move(pending_.front()));
      pending_.pop_front();
      depth += std::ranges::count(next.words, "{") - std::ranges::count(next.words, "}");
      if (depth <= 0) break;
    }
    if (reached() != Truth::no) functions_[words[0]].body = std::move(body);
    return true;
  }

  void call(Function& function, Words arguments, Truth runs) {
    enter(false, runs);
    scopes_.back().function = &function;
    function.is_called = function.is_running = true;
    const auto pass = [&](const std::string& name, std::optional<std::string> value) {
      variables_.make_local(name);
      variables_.set(name, std::move(value));
    };
    for (size_t i = 0; i < 9; ++i) {
      pass(std::to_string(i + 1),
           i < arguments.size() ? std::optional(arguments[i]) : std::nullopt);
    }
    pass("#", std::to_string(arguments.size()));
    pass("@", fmt::to_string(fmt::join(arguments, std::string(1, kBreak))));
    for (const Statement& statement : function.body) {
      variables_.spend(1);
      for (const std::string& word : statement.words) variables_.spend(word.size());
    }
    pending_.insert(pending_.begin(), function.body.begin(), function.body.end());
  }

  void take_branch(Truth condition) {
    Block& block = blocks_.back();
    block.branch = std::min(negated(block.taken), condition);
    block.taken = std::max(block.taken, condition);
  }

  /// How many of the first words are a keyword and what belongs to it.
  size_t read_keyword(Words words) {
    const std::string& word = words[0];
    if (is_any(word, names("if", "while", "until", "for", "case"))) {
      blocks_.push_back({reached(), Truth::yes});
    }
    if (word == "for" && words.size() > 1) forget(words[1]);
    if (word == "until" && words.size() > 1 && !is_any(words[1], names("[", "[[", "test")))
      return 1;
    if (word == "for" || word == "until") {
      status_ = Truth::maybe;
      return words.size();
    }
    if (word == "case" && words.size() > 2) {
      blocks_.back() = {reached(), Truth::no, Truth::no, variables_.value(words[1]), true};
      return 3;
    }
    if (blocks_.size() > 1) {
      if (word == "then") take_branch(status_);
      if (word == "do") take_branch(std::min(status_, Truth::maybe));
      if (word == "elif" || word == "else") blocks_.back().branch = negated(blocks_.back().taken);
      if (is_any(word, names("fi", "done", "esac"))) blocks_.pop_back();
    }
    return is_any(word, names("if", "then", "elif", "else", "fi", "while", "do", "done", "esac",
                              "{", "}"))
               ? 1
               : 0;
  }

  void read(const Statement& statement) {
    Words words = statement.words;
    for (size_t used = 1; used > 0 && !words.empty(); words = words.subspan(used)) {
      used = read_keyword(words);
    }
    const std::string sign = std::exchange(previous_sign_, statement.ends_with);
    if (blocks_.back().wants_pattern) {
      read_pattern(words, sign == "|", statement.ends_with == ")");
    } else {
      read_command(words, sign, statement);
    }
    if (statement.ends_with == ";;") blocks_.back().wants_pattern = blocks_.size() > 1;
  }

  /// `sign` is the operator before it.
  void read_command(Words words, const std::string& sign, const Statement& statement) {
    const Truth gate = sign == "&&" ? status_ : sign == "||" ? negated(status_) : Truth::yes;
    const Truth runs = std::min(reached(), gate);
    if (statement.ends_with == ")") pending_.push_front({.ends_with = std::string(kEndOfScope)});
    if (!words.empty()) {
      if (runs != Truth::no) note_output(words, statement);
      const Truth result = perform(words, runs, statement.last_line);
      status_ = sign == "&&"   ? std::min(status_, result)
                : sign == "||" ? std::max(status_, result)
                               : result;
    }
    if (statement.ends_with == "(") open_scope(true, runs);
  }

  void note_output(Words words, const Statement& statement) {
    if (statement.output.empty()) return;
    auto& file = files_.written[shown(variables_.value(statement.output))];
    file.reset();
    if (words.size() == 1 && words[0] == "cat" && statement.input_line > 0) {
      variables_.spend(statement.input.size());
      file = FileText{shown(variables_.value(statement.input)), statement.input_line};
    }
  }

  void read_pattern(Words words, bool is_alternative, bool is_last) {
    if (words.empty()) return;
    const Truth own = matches(blocks_.back().subject, variables_.value(words[0]));
    status_ = is_alternative ? std::max(status_, own) : own;
    if (!is_last) return;
    take_branch(status_);
    blocks_.back().wants_pattern = false;
  }

  Truth perform(Words words, Truth runs, int line) {
    if (runs == Truth::no) return Truth::maybe;
    if (is_any(words[0], names("[", "[[", "test")) || words.back() == "]]")
      return doubts_ ? Truth::maybe : test(words, variables_);
    const auto is_assignment = [](const std::string& word) {
      const std::string_view rest = std::string_view(word).substr(name_length(word));
      return rest.size() < word.size() && (rest.starts_with('=') || rest.starts_with("+="));
    };
    const Words own = words.first(std::ranges::find_if_not(words, is_assignment) - words.begin());
    if (own.size() == words.size() ||
        is_any(words[0], names("export", "local", "declare", "readonly"))) {
      assign(words, is_any(words[0], names("local", "declare")), runs);
      return Truth::yes;
    }

    std::vector<std::string> fields;
    for (const std::string& word : words.subspan(own.size())) {
      std::ranges::move(variables_.fields(word), std::back_inserter(fields));
    }
    if (fields.empty()) return Truth::yes;
    if (is_any(fields[0], names("true", "false"))) return truth(fields[0] == "true");
    if (!own.empty()) {
      enter(false, runs);
      assign(own, true, Truth::yes);
    }
    start(std::move(fields), runs, line);
    return Truth::maybe;
  }

  void assign(Words words, bool is_local, Truth runs) {
    for (const std::string& word : words) {
      if (is_local) variables_.make_local(word.substr(0, name_length(word)));
      variables_.assign(word, runs == Truth::yes);
    }
  }

  void start(std::vector<std::string> fields, Truth runs, int line) {
    const Words arguments = Words(fields).subspan(1);
    const auto function = functions_.find(fields[0]);
    if (function != functions_.end()) {
      if (!function->second.is_running) call(function->second, arguments, runs);
    } else if (fields[0] == "unset" && runs == Truth::yes) {
      for (const std::string& name : arguments) variables_.set(name, std::nullopt);
    } else if (fields[0] == "shift") {
      for (const char* name : {"1", "2", "3", "4", "5", "6", "7", "8", "9", "@"}) {
        if (variables_.values().contains(name)) forget(name);
      }
    } else if (is_any(fields[0], names("read", "let", "unset")) || fields[0].starts_with("((")) {
      forget_targets(fields);
    } else if (!read_sourced_file(fields, runs, line) && !read_inner_script(fields, line) &&
               !is_any(fields[0], names("echo", "printf"))) {
      commands_.push_back({std::move(fields), line, variables_.select(wanted_)});
    }
  }

  void forget(const std::string& name) {
    variables_.set(name, fmt::format("${}{}", name, kUnknown));
  }

  void forget_targets(Words fields) {
    for (std::string_view field : fields) {
      field.remove_prefix(std::min(field.find_first_not_of("( "), field.size()));
      forget(std::string(field.substr(0, name_length(field))));
    }
  }

  /// Queues the text after `eval`, `ssh HOST` or `bash -c`, whatever starts that.
  bool read_inner_script(Words fields, int line) {
    if (fields[0] == "ssh" && fields.back().find(' ') != std::string::npos) {
      return queue(fields.back(), line);
    }
    const auto shell = std::ranges::adjacent_find(fields, [](const auto& one, const auto& next) {
      return one.ends_with("sh") && (next == "-c" || next == "-lc");
    });
    if (fields[0] != "eval" && fields.end() - shell < 3) return false;
    return queue(fields[0] == "eval" ? fmt::to_string(fmt::join(fields.subspan(1), " ")) : shell[2],
                 line);
  }

  /// A file is read once, since files may source each other.
  bool read_sourced_file(Words fields, Truth runs, int line) {
    if (fields.size() < 2 || !is_any(fields[0], names("source", "."))) return false;
    const std::string path = shown(fields[1]);
    if (sourced_.contains(path)) return true;
    const auto file = read_named(path, files_);
    if (!file) return false;
    sourced_.insert(path);
    variables_.spend(file->text.size());
    enter(false, runs);
    return queue(without_controls(file->text), line);
  }

  bool queue(const std::string& script, int line) {
    try {
      std::vector<Statement> statements = split_statements(script);
      for (Statement& statement : statements) {
        statement.last_line = line;
        if (statement.input_line > 0) statement.input_line = line;
      }
      pending_.insert(pending_.begin(), statements.begin(), statements.end());
      return true;
    } catch (const Failure&) {
      return false;  // A value that is not known may hold the missing quote.
    }
  }

  std::span<const std::string> wanted_;
  Variables& variables_;
  Files& files_;
  bool doubts_;
  std::set<std::string> sourced_;
  std::deque<Statement> pending_;
  std::map<std::string, Function, std::less<>> functions_;
  std::vector<Scope> scopes_;
  std::vector<Block> blocks_{{Truth::yes, Truth::yes}};
  Truth status_ = Truth::yes;
  std::string previous_sign_;
  std::vector<Command> commands_;
};

}  // namespace

std::vector<Command> commands_of(std::string_view script, std::span<const std::string> wanted,
                                 Variables& variables, Files& files, bool doubts) {
  return Reader(wanted, variables, files, doubts).run(script);
}

}  // namespace meshwright::shell
