#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// A script is never run, so some of its values cannot be known. They stay text, with marks in it
// that follow them through every later substitution.
namespace meshwright::shell {

/// Ends a value that takes a command to find, or a condition that cannot be decided.
inline constexpr char kUnknown = '\x01';
/// Around the name of a variable that the script does not set.
inline constexpr char kUnsetStart = '\x02';
inline constexpr char kUnsetEnd = '\x03';
/// Between the elements of an array.
inline constexpr char kBreak = '\x04';

bool is_known(std::string_view value);

/// What it is in an empty environment. Nothing if it is unknown even there.
std::optional<std::string> in_empty_environment(std::string_view value);

/// Without the marks, and with `$NAME` for a variable that is not set.
std::string shown(std::string_view value);

/// A script's text with LF for every line end, and no letter that would be taken for a mark.
std::string without_controls(const std::string& script);

using Environment = std::map<std::string, std::string, std::less<>>;

class Variables {
 public:
  /// Does what `NAME=word`, `NAME+=word` or `NAME=(words)` says; false if `word` is none of these.
  /// What an assignment that may not happen adds to the value is unknown.
  bool assign(std::string_view word, bool is_certain);
  /// Without a value, it unsets the variable.
  void set(const std::string& name, std::optional<std::string> value);
  [[nodiscard]] const Environment& values() const { return values_; }
  Environment select(std::span<const std::string> wanted);

  /// When a scope closes, its local variables are again what they were. In a subshell all are.
  void open_scope(bool is_subshell) { scopes_.push_back({is_subshell}); }
  void make_local(const std::string& name);
  void close_scope();

  /// A word as it is written, with variables and arithmetic put in and quotes taken out.
  /// These throw a `Failure` once a script has made too much text.
  std::string value(std::string_view word) { return expand(word, false); }
  std::vector<std::string> fields(std::string_view word);
  void spend(size_t bytes);

 private:
  struct Scope {
    bool is_subshell;
    std::map<std::string, std::optional<std::string>> before;
  };

  std::string expand(std::string_view word, bool splits);
  std::string parameter(std::string_view inside);
  [[nodiscard]] std::string lookup(std::string_view name) const;
  [[nodiscard]] std::string arithmetic(std::string_view inside) const;
  void remember(const std::string& name, Scope& scope) const;
  void store(const std::string& name, std::optional<std::string> value);

  Environment values_;
  std::vector<Scope> scopes_;
  int64_t spent_ = 0;
};

}  // namespace meshwright::shell
