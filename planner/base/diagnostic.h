#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright {

using Rank = int64_t;

enum class Severity : uint8_t { error, warning };

/// A line of the user's own code, and the ranks that were at it.
struct CallSite {
  std::string file;
  int line = 0;
  std::vector<Rank> ranks;
};

/// One finding about a plan. It is data: the command line, CI formats and tests render it.
struct Diagnostic {
  std::string rule;     ///< `area.name`
  std::string key;      ///< The dotted plan key at fault, from which `locate` finds the line.
  std::string message;  ///< The cause, with the offending values.
  std::string help;     ///< A way out.
  Severity severity = Severity::error;
  std::vector<Rank> ranks;
  int line = 0;  ///< From 1; 0 when no line of the file is to blame.
  std::vector<CallSite> sites;
};

using Diagnostics = std::vector<Diagnostic>;

/// The line on which each dotted key of a plan file stands.
using KeyLines = std::map<std::string, int, std::less<>>;

std::string_view area(const Diagnostic& diagnostic);

/// `rank 3`, `ranks 0, 2-5`. A long list is cut short.
std::string format_ranks(std::vector<Rank> ranks);

bool has_errors(std::span<const Diagnostic> diagnostics);

/// Gives each diagnostic without a line that of its key, or of the nearest enclosing key written.
void locate(Diagnostics& diagnostics, const KeyLines& lines);

/// Thrown when a command cannot go on. Holds every fault found up to that point.
class Failure : public std::runtime_error {
 public:
  explicit Failure(Diagnostics diagnostics);
  explicit Failure(Diagnostic diagnostic);

  [[nodiscard]] const Diagnostics& diagnostics() const { return diagnostics_; }

 private:
  Diagnostics diagnostics_;
};

void throw_if_errors(const Diagnostics& diagnostics);

}  // namespace meshwright
