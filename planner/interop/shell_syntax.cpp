#include "planner/interop/shell_syntax.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include <fmt/format.h>

#include "planner/base/diagnostic.h"

namespace meshwright::shell {
namespace {

bool is_among(char letter, std::string_view letters) { return letters.find(letter) != kNone; }

size_t end_of_line(std::string_view text, size_t at) {
  return std::min(text.find('\n', at), text.size());
}

/// In a here-document, quotes are letters like any other.
std::string with_quotes_escaped(std::string_view rows) {
  std::string word;
  for (const char letter : rows) {
    if (is_among(letter, "'\"")) word += '\\';
    word += letter;
  }
  return word;
}

class Splitter {
 public:
  explicit Splitter(std::string_view script) : text_(script) {}

  std::vector<Statement> run() && {
    while (at_ < text_.size()) step();
    end_statement(";");
    return std::move(statements_);
  }

 private:
  void step() {
    const std::string_view rest = text_.substr(at_);
    const char letter = rest[0];
    if (rest.starts_with("\\\n")) {
      advance_to(at_ + 2);
    } else if (letter == '\\') {
      take_to(std::min(at_ + 2, text_.size()));
    } else if (letter == '#' && word_.empty()) {
      advance_to(end_of_line(text_, at_));
    } else if (is_among(letter, "'\"`") || rest.starts_with("${") || rest.starts_with("$(") ||
               (letter == '(' && (word_.ends_with('=') || rest.starts_with("((")))) {
      take_nest();
    } else if (is_among(letter, "<>") || rest.starts_with("&>")) {
      start_redirection(rest);
    } else if (is_among(letter, " \t")) {
      end_word();
      ++at_;
    } else if (letter == '\n') {
      end_statement(";");
      advance_to(at_ + 1);
      read_here_documents();
    } else if (is_among(letter, ";&|()")) {
      const size_t length = is_among(letter, ";&|") && rest.size() > 1 && rest[1] == letter ? 2 : 1;
      end_statement(rest.substr(0, length));
      at_ += length;
    } else {
      take_to(at_ + 1);
    }
  }

  void advance_to(size_t end) {
    line_ += static_cast<int>(std::ranges::count(text_.substr(at_, end - at_), '\n'));
    at_ = end;
  }

  void take_to(size_t end) {
    word_ += text_.substr(at_, end - at_);
    advance_to(end);
  }

  void take_nest() {
    const size_t end = end_of_nest(text_, at_);
    if (end == kNone) {
      throw Failure(Diagnostic{.rule = "input.syntax",
                               .message = fmt::format("the {} on this line is never closed",
                                                      text_.substr(at_, text_[at_] == '$' ? 2 : 1)),
                               .help = "close it; `bash -n` checks a script without running it",
                               .line = line_});
    }
    take_to(end);
  }

  void start_redirection(std::string_view rest) {
    if (word_.find_first_not_of("0123456789") == kNone) word_.clear();
    end_word();
    const std::string_view sign = rest.substr(0, rest.find_first_not_of("<>&-"));
    next_ = sign == "<<" || sign == "<<-" ? Next::delimiter
            : sign == ">"                 ? Next::output
                                          : Next::target;
    at_ += sign.size();
  }

  void read_here_documents() {
    for (const auto& [delimiter, is_quoted, statement] : std::exchange(delimiters_, {})) {
      const size_t start = at_;
      const int first_line = line_;
      size_t stop = text_.size();
      while (stop == text_.size() && at_ < text_.size()) {
        const size_t end = end_of_line(text_, at_);
        const size_t first = std::min(text_.find_first_not_of('\t', at_), end);
        if (text_.substr(first, end - first) == delimiter) stop = at_;
        advance_to(std::min(end + 1, text_.size()));
      }
      if (statement >= statements_.size()) continue;
      const std::string_view rows = text_.substr(start, stop - start);
      statements_[statement].input = is_quoted ? quoted(rows) : with_quotes_escaped(rows);
      statements_[statement].input_line = first_line;
    }
  }

  void end_word() {
    if (word_.empty()) return;
    if (next_ == Next::word) words_.push_back(word_);
    if (next_ == Next::output) output_ = word_;
    if (next_ == Next::delimiter) {
      const size_t quotes =
          std::erase_if(word_, [](char letter) { return is_among(letter, "'\"\\"); });
      delimiters_.push_back({word_, quotes > 0, statements_.size()});
    }
    word_.clear();
    next_ = Next::word;
  }

  void end_statement(std::string_view sign) {
    end_word();
    next_ = Next::word;
    if (words_.empty() && sign == ";") return;
    statements_.push_back(
        {std::exchange(words_, {}), std::string(sign), line_, std::exchange(output_, {})});
  }

  enum class Next : uint8_t { word, target, output, delimiter };
  struct Delimiter {
    std::string word;
    bool is_quoted;
    size_t statement;
  };

  std::string_view text_;
  size_t at_ = 0;
  int line_ = 1;
  Next next_ = Next::word;
  std::string word_;
  std::vector<std::string> words_;
  std::string output_;
  std::vector<Delimiter> delimiters_;
  std::vector<Statement> statements_;
};

}  // namespace

std::vector<Statement> split_statements(std::string_view script) { return Splitter(script).run(); }

size_t end_of_nest(std::string_view text, size_t at) {
  std::string closers;
  for (; at < text.size(); ++at) {
    const char letter = text[at];
    const char closer = closers.empty() ? '\0' : closers.back();
    const char next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (letter == closer) {
      closers.pop_back();
      if (closers.empty()) return at + 1;
    } else if (closer == '\'') {
      continue;
    } else if (letter == '\\') {
      ++at;
    } else if (letter == '$' && is_among(next, "({")) {
      closers += next == '(' ? ')' : '}';
      ++at;
    } else if (letter == '`' || (closer != '"' && is_among(letter, "'\"("))) {
      closers += letter == '(' ? ')' : letter;
    } else if (closer == ')' && letter == '#' && is_among(text[at - 1], " \t\n(")) {
      at = end_of_line(text, at);
    }
  }
  return kNone;
}

size_t name_length(std::string_view text) {
  const auto is_part = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) != 0) return 0;
  return std::ranges::find_if_not(text, is_part) - text.begin();
}

std::string quoted(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) || is_among(static_cast<char>(letter), "_-+=.,/:@%");
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return word + "'";
}

}  // namespace meshwright::shell
