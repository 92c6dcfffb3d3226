#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace meshwright::shell {

struct FileText {
  std::string text;
  int first_line = 0;  ///< In the script, if it is a here-document.
};

/// The files that a script names: those that it writes itself, and those on this machine.
struct Files {
  std::filesystem::path folder;  ///< Of the script.
  /// By path as it is shown. Nothing for what a command prints, which takes running it.
  std::map<std::string, std::optional<FileText>> written;
};

/// Where a path in a script leads. Nothing says in which folder the script is started, so its own,
/// the current one and those above its own are tried. What precedes the last variable or command in
/// `shown` is taken for one of those folders.
std::optional<std::filesystem::path> find_named(const std::string& shown,
                                                const std::filesystem::path& folder);

/// Nothing if it cannot be found, or its text cannot be known.
std::optional<FileText> read_named(const std::string& shown, const Files& files);

}  // namespace meshwright::shell
