#pragma once

#include <string>
#include <vector>

#include "planner/interop/changes.h"

// The ways in which a change might be made to a text, likeliest first. These know only enough
// syntax to propose: `export_into` reads each result back, and takes the first that has the effect.
namespace meshwright::interop {

struct Edit {
  size_t start;
  size_t end;
  std::string text;
};

/// `anchors` are the names of the flags beside which a new one belongs.
std::vector<Edit> script_edits(const std::string& text, const Source& source, const Change& change,
                               std::span<const std::string> anchors);

std::vector<Edit> config_edits(const std::string& text, const Match& match, const Change& change);

inline size_t start_of_line(std::string_view text, size_t at) {
  return at == 0 ? 0 : text.find_last_of("\r\n", at - 1) + 1;
}

inline size_t stop_of_line(std::string_view text, size_t at) {
  return std::min(text.find_first_of("\r\n", at), text.size());
}

/// LF, CRLF or CR, as the text has it.
inline std::string line_break_of(std::string_view text) {
  const std::string_view rest = text.substr(stop_of_line(text, 0));
  return rest.starts_with("\r\n") ? "\r\n" : rest.starts_with('\r') ? "\r" : "\n";
}

inline size_t start_of_next_line(std::string_view text, size_t at) {
  const size_t stop = stop_of_line(text, at);
  return std::min(stop + (text.substr(stop).starts_with("\r\n") ? 2 : 1), text.size());
}

inline bool is_blank_text(std::string_view text) {
  return text.find_first_not_of(" \t") == text.npos;
}

}  // namespace meshwright::interop
